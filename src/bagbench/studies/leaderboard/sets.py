"""The sets of a run, and what is known of their models before any job has run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bagbench.config.cohorts import Cohort
from bagbench.config.models import Training
from bagbench.config.registry import POSITION, entry, label_of
from bagbench.config.slides import Slides
from bagbench.io.errors import InputError, suggest
from bagbench.io.names import number
from bagbench.report.words import counted
from bagbench.studies.shifted_mean.design import SyntheticPlan, predictions_of

SCORES = "leaderboard/scores.json"  # under the results folder, and in both kinds of archive
Sets = dict[str, dict[str, Any]]
"""By name, each with its `kind`, `source` and `models`. A run's own also have their `folder`,
and in it the file of their `data` and a generator's `runs`. `design` starts their fingerprint."""

_BAYES = {"label": label_of("bayes"), "of": "bayes", "competes": False, "seeds": [], "budget": ""}


def of_generators(studies: Mapping[str, SyntheticPlan], smoke: bool) -> Sets:
    """Each size of each sweep. `studies` are by their folders, and `smoke` admits smoke runs."""
    sets = {}
    for folder, plan in studies.items():
        study, source = plan.settings, folder.removeprefix("gap/")
        for n in sorted(study.size_sweep.n):
            point, models, runs = (n, study.size_sweep.delta), {"bayes": _BAYES}, {}
            for run in (run for run in plan.runs if (run["n"], run["delta"]) == point):
                if not smoke and run.get("budget") == "smoke":
                    continue
                if (model := run["model"]) not in models:
                    sgd = (training := study.training(model, point)).protocol
                    effort = (
                        f"{sgd.total_steps(n):,} steps" if sgd.steps else f"{sgd.epochs:,} epochs"
                    )
                    models[model] = _entry(model, training, study.seeds, effort)
                file = "predictions/{model}/{dataset}.parquet".format_map(predictions_of(run))
                runs[file] = [model, 0 if model == "bayes" else run["seed"]]
            about = {"kind": "synthetic", "source": source, "folder": folder, "runs": runs}
            about["data"] = f"bags/test/delta{number(point[1])}.parquet"
            process = study.data.model_dump(mode="json", exclude_defaults=True)
            about["design"] = {"`data`": process, "`delta`": point[1], "`n_test`": study.n_test}
            sets[f"{source}, N = {n}"] = about | {"models": models, **study.bootstrap.model_dump()}
    return _contested(sets)


def of_cohorts(slides: Slides, cohorts: Sequence[Cohort]) -> Sets:
    sets = {}
    for cohort in (c for c in cohorts if not (c.source == "pcam" and c.compose.shuffle_labels)):
        study, models = slides.of(cohort), {}
        for model in (model for model in study.models if model != POSITION):
            epochs = (training := study.training(model)).protocol.epochs
            effort = f"≤ {counted(epochs, 'epoch')}" if epochs else "recommended epochs"
            models[model] = _entry(model, training, study.seeds, effort)
        kind, folder = "synthetic" if cohort.source == "demo" else "real", f"slides/{cohort.name}"
        about = {"kind": kind, "source": cohort.name, "models": models, "folder": folder}
        about |= {"data": "folds/description.parquet", "design": {}}
        sets[cohort.name] = about | slides.bootstrap.model_dump()
    return _contested(sets)


def sources_of(
    cohorts: Sequence[Cohort], stored: Mapping[str, str], given: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Each cohort's source of data. Those that share one take the first name known for any."""
    named = {cohort: source for source, own in given.items() for cohort in own}
    here = [*(cohort.name for cohort in cohorts), *stored]
    for name in (n for own in given.values() if {*own} & {*here} for n in own if n not in here):
        raise InputError(f"leaderboard.sources: there is no cohort '{name}'. {suggest(name, here)}")
    pools: dict[object, list[Cohort]] = {}
    for cohort in cohorts:
        files = Path(cohort.path).expanduser().resolve() if cohort.path else None
        own = files or cohort.bags_of or cohort.name
        pools.setdefault(cohort.source if cohort.is_public else own, []).append(cohort)
    sources: dict[str, str] = {}
    for pool in pools.values():
        names = (known[c.name] for known in (stored, named) for c in pool if c.name in known)
        source = next(names, pool[0].source if pool[0].is_public else pool[0].name)
        sources |= dict.fromkeys((cohort.name for cohort in pool), source)
    return sources


def shared_seeds(one: Mapping[str, Any], other: Mapping[str, Any]) -> tuple[int, ...]:
    """Those on which two models are compared. The Bayes estimator has none, and suits any."""
    return tuple(sorted({*(one["seeds"] or other["seeds"])} & {*(other["seeds"] or one["seeds"])}))


def _entry(
    model: str, training: Training[Any], seeds: Sequence[int], effort: str
) -> dict[str, Any]:
    """All that a reader of the archive needs, who may lack the model's code."""
    of, cells = training.spec.name, counted(len(training.cells), "cell")
    budget = f"{cells} of {effort}"
    if entry(of).fits_itself:
        budget = f"fits itself, in {cells}" if len(training.cells) > 1 else "fits itself"
    known = {"label": label_of(model), "of": of, "competes": entry(of).competes}
    return known | {"seeds": sorted(seeds), "budget": budget}


def _contested(sets: Sets) -> Sets:
    return {name: about for name, about in sets.items() if about["models"].keys() - {"bayes"}}
