"""Which sets of a run are on the leaderboard, and its exhibits."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bagbench.config.cohorts import Cohort
from bagbench.config.process import Process
from bagbench.config.registry import entry
from bagbench.config.slides import Slides
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.studies.shifted_mean.design import SyntheticPlan, describe
from bagbench.studies.shifted_mean.exhibits import budget_note, marks

Runs = Mapping[str, list[dict[str, Any]]]  # by their study's folder

WITHIN = 0.01  # of the Bayes AUROC, for a model to count as having reached it
_SHORTFALL = (
    "A shortfall is the score of the best other model that sees bag labels alone, minus this "
    "model's, so it is negative for the leader."
)
_RANK = (
    "On each set, the ranks of the models that ran are spread evenly from 1 to M, the number of "
    "competing models, and a model that did not run counts as M. So neither a small field nor "
    "skipping a set improves a mean rank. Ties share their ranks, and a lone entrant gets the "
    "middle."
)


def chapters(
    studies: Mapping[str, SyntheticPlan], slides: Slides | None, cohorts: Sequence[Cohort]
) -> list[Chapter]:
    """The ranks over all sets, and then each generator's gaps. `studies` are by their folders."""
    runs = {folder: found for folder, plan in studies.items() if (found := _on_sweep(plan))}
    return _over_all_sets(studies, runs, slides, cohorts) + _by_generator(studies, runs)


def _over_all_sets(
    studies: Mapping[str, SyntheticPlan],
    runs: Runs,
    slides: Slides | None,
    cohorts: Sequence[Cohort],
) -> list[Chapter]:
    entered = {
        folder: own
        for folder, found in runs.items()
        if (own := [run for run in found if _competes(run["model"]) and run["budget"] != "smoke"])
    }
    listed = {c.name: slides.of(c).models for c in cohorts if slides and not _is_control(c)}
    kinds = {
        cohort.name: "synthetic" if cohort.source == "demo" else "real"
        for cohort in cohorts
        if any(map(_competes, listed.get(cohort.name, ())))
    }
    sweeps = [_sweep(f, studies[f], {run["n"] for run in own}) for f, own in entered.items()]
    models = {run["model"] for own in entered.values() for run in own}
    models |= {model for name in kinds for model in listed[name]}
    if len(kinds) + sum(len(s["n"]) for s in sweeps) < 2 or sum(map(_competes, models)) < 2:
        return []

    inputs = _in_each(entered, "scores.csv", "draws.parquet")
    inputs |= _in_each(
        [f"slides/{n}" for n in kinds], "facts.json", "summary.csv", "differences.csv"
    )
    models |= {run["model"] for folder in entered for run in studies[folder].runs}
    ceilings = sorted(model for model in models if not _competes(model))
    arguments = {"sweeps": sweeps, "cohorts": list(kinds.items()), "ceilings": ceilings}
    levels = {s["level"] for s in sweeps} | {slides.bootstrap.level for _ in kinds if slides}
    note = budget_note([run for own in entered.values() for run in own])
    exhibits = _exhibits(inputs, arguments, sorted(levels), note)
    target = "all" if sweeps and kinds else "synthetic" if sweeps else "slides"
    about = (
        "A set is a labelled cohort, or a generator at one training size. Its score is the mean "
        "over folds and seeds, on the test bags, in the metric that ranks its task. Ceilings know "
        "the process or the instances' labels, and do not compete. Smoke runs are left out."
    )
    return [Chapter("One leaderboard", (target,), [about, *filter(None, [note])], exhibits)]


def _by_generator(studies: Mapping[str, SyntheticPlan], runs: Runs) -> list[Chapter]:
    plain, notes, sweeps = dict(Process()), [], []
    for folder in runs:
        study = studies[folder].settings
        sweeps.append(_sweep(folder, studies[folder], study.size_sweep.n))
        changes = {key: value for key, value in study.data if value != plain[key]}
        notes.append(
            f"Generator '{sweeps[-1]['generator']}': "
            f"{describe({'Δ': study.size_sweep.delta, **changes})}"
            f"{', and otherwise' if changes else ', with'} the paper's settings. Test bags: "
            f"{study.n_test}. Seeds: {len(study.seeds)}."
        )
    every = [run for found in runs.values() for run in found]
    note, exhibits = budget_note(every), []
    inputs = _in_each(runs, "scores.csv", "draws.parquet", "localisation.csv", "example_maps.csv")
    for exhibit in _ON_GENERATORS:
        arguments: dict[str, Any] = {"sweeps": sweeps}
        caption = exhibit.caption
        if exhibit.kind == "figure":
            arguments["note"] = note
            caption += marks(every) if "curves" in exhibit.stem else marks(every, "Rows with †")
        exhibits.append(replace(exhibit, caption=caption, inputs=inputs, arguments=arguments))
    kept = ("scores", "summary", "differences", "localisation")
    files = [f"{folder}/{name}.csv" for folder in runs for name in kept]
    notes += filter(None, [note])
    return [Chapter("The gap to Bayes", ("synthetic",), notes, exhibits, files)] if runs else []


def _competes(model: str) -> bool:
    return model != "bayes" and entry(model).competes


def _is_control(cohort: Cohort) -> bool:
    return cohort.source == "pcam" and cohort.compose.shuffle_labels


def _on_sweep(plan: SyntheticPlan) -> list[dict[str, Any]]:
    """The runs of trained models along the size sweep."""
    sweep, trained = plan.settings.size_sweep, (r for r in plan.runs if r["model"] != "bayes")
    return [run for run in trained if run["n"] in sweep.n and run["delta"] == sweep.delta]


def _sweep(folder: str, plan: SyntheticPlan, sizes: Iterable[int]) -> dict[str, Any]:
    return {
        "generator": folder.removeprefix("gap/"),
        "n": sorted(sizes),
        "delta": plan.settings.size_sweep.delta,
        "level": plan.settings.bootstrap.level,
    }


def _in_each(folders: Collection[str], *files: str) -> dict[str, list[str]]:
    """Inputs that each folder has, named after their files."""
    return {file.partition(".")[0]: [f"{folder}/{file}" for folder in folders] for file in files}


def _exhibits(
    inputs: Mapping[str, list[str]], arguments: dict[str, Any], levels: Sequence[float], note: str
) -> list[Exhibit]:
    interval = f"paired {' or '.join(f'{100 * level:g}%' for level in levels)} interval"
    brackets = (
        f"Brackets hold the {interval} from resamples of the test bags or patients. It does not "
        "cover the randomness of training, or that the other model was picked by its test score."
    )
    return [
        Exhibit(
            "tables/leaderboard",
            "Standings: each model over all sets",
            f"{_RANK} Where entered is the mean over a model's own sets alone: read it for a "
            f"model that cannot run on every set. {_SHORTFALL} The worst is taken over all its "
            f"sets, whatever their metrics. {brackets}",
            "leaderboard.tables.models",
            inputs,
            arguments,
        ),
        Exhibit(
            "figures/leaderboard",
            "Shortfalls: each model against the best other, on each set",
            f"{_SHORTFALL} It is bold if its {interval} excludes 0, and a dash marks a model that "
            f"did not run. Real sets come first, and the metric is AUROC unless named. {_RANK} "
            "Where entered leaves out the sets on which a model did not run.",
            "leaderboard.figures.draw_grid",
            inputs,
            arguments | {"note": f"Bold: the {interval} excludes 0. Dash: not run. {note}".strip()},
        ),
        Exhibit(
            "tables/leaderboard_sets",
            "Sets: every score, rank and shortfall",
            f"{_SHORTFALL} {brackets}",
            "leaderboard.tables.sets",
            inputs,
            arguments,
        ),
    ]


_ON_GENERATORS = [
    Exhibit(
        "tables/gap_leaderboard",
        "Leaderboard: each model on each generator",
        "At each model's largest training set, as means over seeds. The gap is Bayes AUROC minus "
        "the model's, with the percentile interval of paired resamples of the test bags. Bags "
        f"needed is the smallest size tried from which the gap stays within {WITHIN:g}. ECE is "
        "the expected calibration error in 15 bins; the Bayes estimator's shows how much is "
        "sampling noise. Instance AUROC pools all test instances, and the exact posterior is its "
        "ceiling.",
        "leaderboard.tables.gaps",
    ),
    Exhibit(
        "figures/gap_curves",
        "Gap to Bayes against training set size",
        "Bayes AUROC minus each model's, as the mean over seeds. Bands are percentile intervals "
        f"of paired resamples of the test bags. The grey strip ends at {WITHIN:g}; the axis is "
        "linear within it and logarithmic beyond.",
        "leaderboard.figures.draw_gap_curves",
    ),
    Exhibit(
        "figures/gap_localisation",
        "Localisation against the exact posterior",
        "How well each map ranks the shifted instances above the others, at its model's largest "
        "training set. The dashed line is the exact posterior over all test instances, and the "
        "dotted one the same within positive bags.",
        "leaderboard.figures.draw_localisation",
    ),
    Exhibit(
        "figures/gap_examples",
        "Where each model looks",
        "The first positive test bags of the first generator, at each model's largest training "
        "set and first seed. Each map is scaled to its own range in each bag, and boxes mark the "
        "shifted instances. A 2-D bag is shown row after row, and a slide by its row with the "
        "most tumour. A slide's posterior is exact to within 0.00001.",
        "leaderboard.figures.draw_example_maps",
    ),
    Exhibit(
        "tables/gap_localisation",
        "Localisation: every map against the truth and the exact posterior",
        "At each model's largest training set, as means over seeds. Pooled AUROC is over all test "
        "instances. The other columns are means over positive bags: the AUROC within a bag, and "
        "Spearman's correlation with the exact posterior and with its entropy. An uncertainty map "
        "should follow the entropy. A model without a score per instance has no row.",
        "leaderboard.tables.localisation",
    ),
]
