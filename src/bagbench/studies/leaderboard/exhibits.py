"""Which sets of a run are on the leaderboard, and its exhibits."""

from collections.abc import Mapping, Sequence
from typing import Any

from bagbench.config.cohorts import Cohort
from bagbench.config.registry import entry
from bagbench.config.slides import Slides
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.studies.shifted_mean.design import SyntheticPlan
from bagbench.studies.shifted_mean.exhibits import budget_note

_SHORTFALL = (
    "A shortfall is the score of the best other model that sees bag labels alone, minus this "
    "model's, so it is negative for the leader."
)
_RANK = (
    "On each set, the ranks of the models that ran are spread evenly from 1 to M, the number of "
    "competing models, and a model that did not run counts as M. So neither a small field nor "
    "staying away improves a mean rank. Ties share their ranks, and a lone entrant gets the middle."
)


def chapters(
    studies: Mapping[str, SyntheticPlan], slides: Slides | None, cohorts: Sequence[Cohort]
) -> list[Chapter]:
    """With the paper's synthetic study alone, its files are made only when asked for by path."""
    runs = {folder: found for folder, plan in studies.items() if (found := _entered(plan))}
    listed = {c.name: slides.of(c).models for c in cohorts if slides and not _is_control(c)}
    kinds = {
        cohort.name: "synthetic" if cohort.source == "demo" else "real"
        for cohort in cohorts
        if any(map(_competes, listed.get(cohort.name, ())))
    }
    sweeps = [_sweep(folder, studies[folder], found) for folder, found in runs.items()]
    models = {run["model"] for found in runs.values() for run in found}
    models |= {model for name in kinds for model in listed[name]}
    if len(kinds) + sum(len(s["n"]) for s in sweeps) < 2 or sum(map(_competes, models)) < 2:
        return []

    inputs = {
        **{
            f.partition(".")[0]: [f"{s}/{f}" for s in runs] for f in ("scores.csv", "draws.parquet")
        },
        **{
            file.partition(".")[0]: [f"slides/{name}/{file}" for name in kinds]
            for file in ("facts.json", "summary.csv", "differences.csv")
        },
    }
    told = {run["model"] for folder in runs for run in studies[folder].runs} | models
    ceilings = sorted(model for model in told if not _competes(model))
    arguments = {"sweeps": sweeps, "cohorts": list(kinds.items()), "ceilings": ceilings}
    levels = {s["level"] for s in sweeps} | {slides.bootstrap.level for _ in kinds if slides}
    note = budget_note([run for found in runs.values() for run in found])
    exhibits = _exhibits(inputs, arguments, sorted(levels), note)
    target = "all" if sweeps and kinds else "synthetic" if sweeps else "slides"
    about = (
        "A set is a labelled cohort, or a generator at one training size. Its score is the mean "
        "over folds and seeds, on the test bags, in the metric that ranks its task. Ceilings know "
        "the process or the instances' labels, and do not compete. Smoke runs are left out."
    )
    chapter = Chapter("One leaderboard", (target,), [about, *filter(None, [note])], exhibits)
    return [chapter.shown_if(bool(kinds) or list(runs) != ["synthetic"])]


def _competes(model: str) -> bool:
    return model != "bayes" and not entry(model).told_patch_labels


def _is_control(cohort: Cohort) -> bool:
    return cohort.source == "pcam" and cohort.compose.shuffle_labels


def _entered(plan: SyntheticPlan) -> list[dict[str, Any]]:
    """The runs of competing models along the size sweep, but for smoke runs."""
    sweep = plan.settings.size_sweep
    on_sweep = (run for run in plan.runs if run["n"] in sweep.n and run["delta"] == sweep.delta)
    return [run for run in on_sweep if _competes(run["model"]) and run["budget"] != "smoke"]


def _sweep(folder: str, plan: SyntheticPlan, runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        "generator": folder.removeprefix("gap/"),
        "n": sorted({run["n"] for run in runs}),
        "delta": plan.settings.size_sweep.delta,
        "level": plan.settings.bootstrap.level,
    }


def _exhibits(
    inputs: Mapping[str, list[str]], arguments: dict[str, Any], levels: Sequence[float], note: str
) -> list[Exhibit]:
    interval = f"paired {' or '.join(f'{100 * level:g}%' for level in levels)} interval"
    brackets = (
        f"Brackets hold the {interval} from resamples of the test bags or patients. It leaves out "
        "the luck of training, and that the test scores chose the other model."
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
