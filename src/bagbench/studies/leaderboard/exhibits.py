"""The leaderboard's exhibits: the ranks over all sets, and each generator's gaps to Bayes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bagbench.config.process import Process
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.studies.leaderboard.sets import SCORES, Sets
from bagbench.studies.shifted_mean.design import SyntheticPlan, describe
from bagbench.studies.shifted_mean.exhibits import budget_note, marks

WITHIN = 0.01  # of the Bayes AUROC, for a model to count as having reached it
_ABOUT = (
    "A set is a labelled cohort, or a generator at one training size. Cohorts that share bags or "
    "files are one source, and so are a generator's sizes. A score is the mean over folds and "
    "seeds, on the test bags, in the metric that ranks the task. Two models are compared only on "
    "the sets and seeds that both ran. Ceilings know the process or the instances' labels, and do "
    "not compete."
)
_WINS = (
    "Wins is the share of its sets on which a model beats a rival, where each source counts once "
    "and a tie counts half, as the mean over the rivals that it met."
)
_FEW = "A rank needs half of the real sources, or half of the synthetic ones."
_SHORTFALL = "A shortfall is the best rival's score minus the model's, so the leader's is negative."
_PAIRS = "Each row's wins against the model with the column's number. Empty where they never met."
_OF_SOURCE = (
    " A source's shortfall is the mean over its sets that both models ran, whatever their metrics. "
    "The ends of its interval are means too, which errs wide."
)


def ranks(sets: Sets, remarks: Sequence[str], is_asked: bool) -> list[Chapter]:
    """It opens the page if the config asks for it. Otherwise it needs two sets and two models."""
    models = {m for s in sets.values() for m, known in s["models"].items() if known["competes"]}
    if not sets or not (is_asked or min(len(sets), len(models)) > 1):
        return []
    levels = sorted({about["level"] for about in sets.values()})
    interval = f"paired {' or '.join(f'{100 * level:g}%' for level in levels)} interval"
    brackets = (
        f"{_SHORTFALL} Brackets hold the {interval} from resamples of the test bags or patients. "
        "It does not cover the randomness of training, or that the rival was picked by its test "
        "score."
    )
    note = f"{_SHORTFALL} Bold: the {interval} excludes 0. Dash: not run."
    bold, wins = f"{_WINS} {note}", f"{_WINS} {_FEW} {brackets}"
    listing = {  # by stem: the title, the caption and the function
        "tables/leaderboard": ("Standings: each model over all sets", wins, "models"),
        "figures/leaderboard_sources": ("Shortfalls by source", bold + _OF_SOURCE, "draw_sources"),
        "figures/leaderboard": ("Shortfalls by set, in AUROC unless named", bold, "draw_sets"),
        "tables/leaderboard_pairs": ("Head to head", _PAIRS, "pairs"),
        "tables/leaderboard_sources": ("Best rivals by source", brackets + _OF_SOURCE, "sources"),
        "tables/leaderboard_sets": ("Every score, shortfall and budget", brackets, "sets"),
    }
    exhibits = []
    for stem, (title, caption, name) in listing.items():
        function = f"leaderboard.{stem.partition('/')[0]}.{name}"
        given = {"note": note} if stem.startswith("figures") else {}
        exhibits.append(Exhibit(stem, title, caption, function, {"scores": SCORES}, given))
    of_slides = {about.get("folder", "").startswith("slides/") for about in sets.values()}
    target = "all" if len(of_slides) > 1 else "slides" if True in of_slides else "synthetic"
    notes, files = [_ABOUT, *remarks], [SCORES, "leaderboard.zip"]
    return [Chapter("One leaderboard", (target, "leaderboard"), notes, exhibits, files, is_asked)]


def gaps(studies: Mapping[str, SyntheticPlan]) -> list[Chapter]:
    """`studies` are by their folders."""
    runs = {folder: found for folder, plan in studies.items() if (found := _on_sweep(plan))}
    plain, notes, sweeps = dict(Process()), [], []
    for folder in runs:
        study = studies[folder].settings
        name, sweep = folder.removeprefix("gap/"), study.size_sweep
        point = {"generator": name, "n": sorted(sweep.n), "delta": sweep.delta}
        sweeps.append(point | {"level": study.bootstrap.level})
        changes = {key: value for key, value in study.data if value != plain[key]}
        notes.append(
            f"Generator '{name}': {describe({'Δ': sweep.delta, **changes})}"
            f"{', and otherwise' if changes else ', with'} the paper's settings. Test bags: "
            f"{study.n_test}. Seeds: {len(study.seeds)}."
        )
    every = [run for found in runs.values() for run in found]
    note, exhibits = budget_note(every), []
    read = "scores.csv", "draws.parquet", "localisation.csv", "example_maps.csv"
    inputs = {file.partition(".")[0]: [f"{folder}/{file}" for folder in runs] for file in read}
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


def _on_sweep(plan: SyntheticPlan) -> list[dict[str, Any]]:
    """The runs of trained models along the size sweep."""
    sweep, trained = plan.settings.size_sweep, (r for r in plan.runs if r["model"] != "bayes")
    return [run for run in trained if run["n"] in sweep.n and run["delta"] == sweep.delta]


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
