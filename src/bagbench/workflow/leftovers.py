"""Sets aside what an earlier config left, wherever it could pass for a result of this one."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.workflow.jobs import Job
from bagbench.workflow.plan import Plan
from bagbench.workflow.record import read_record
from bagbench.workflow.slide_jobs import PATCHES, SLIDES, WEIGHTS, files_of


def set_aside(plan: Plan, is_settled: Callable[[Job], bool]) -> list[str]:
    """Move them to `superseded/`, and name them. Bags and fits stay, for a config to go back to."""
    root = Path(plan.root)
    leftovers = sorted({*_exhibits(plan, is_settled), *_runs(plan), *_tables(plan, is_settled)})
    for file in leftovers:
        target = root / "superseded" / file
        shutil.rmtree(target, ignore_errors=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        (root / file).replace(target)
    return leftovers


def _exhibits(plan: Plan, is_settled: Callable[[Job], bool]) -> Iterator[str]:
    """Those that a job recorded, so a user's own files stay."""
    root, current = Path(plan.root), set(plan.report.target())
    for exhibit in plan.report.on_request:
        if (root / exhibit.files[0]).exists() and is_settled(plan.maker(exhibit.files[0])):
            current.update(exhibit.files)
    folders = [f for verb in ("draw", "tabulate", "word") for f in root.glob(f"records/{verb}_*")]
    for record in (f for folder in folders for f in (folder, *folder.glob("**/*.json"))):
        for file in (read_record(record) or {}).get("outputs", ()):
            is_exhibit = file.startswith(("figures/", "tables/", "texts/"))
            if is_exhibit and file not in current and (root / file).exists():
                yield file


def _tables(plan: Plan, is_settled: Callable[[Job], bool]) -> Iterator[str]:
    """Those that only some configs make, unless they were asked for and are still right."""
    root, current = Path(plan.root), set(plan.report.target())
    if (file := "synthetic/replicates.csv") not in current and (root / file).exists():
        yield from [file] * (plan.settings.synthetic is not None)
    if not (plan.slides and plan.cohorts):
        return
    kinds = ("comparisons.csv", "*/learning_curve.csv", "*/predicted/*/predictions.csv")
    for path in (path for kind in kinds for path in root.glob(f"slides/{kind}")):
        file, cohort = path.relative_to(root).as_posix(), path.relative_to(root).parts[1]
        if file in current or cohort not in (*plan.cohorts.available, path.name):
            continue
        with suppress(InputError):
            if is_settled(plan.maker(file)):
                continue
        yield file


def _runs(plan: Plan) -> Iterator[str]:
    """Chosen weights, predictions and heatmaps, in the cohorts that this run trains on."""
    root = Path(plan.root)
    if not (plan.slides and plan.cohorts):
        return
    for cohort in plan.slides.folds:
        study = plan.cohorts.study_of(cohort)
        folder, runs = (
            root / "slides" / cohort,
            plan.slides.runs(cohort, [*study.models, *study.variants]),
        )
        if (
            study.predict.folder
            and Path(study.predict.folder).expanduser().resolve().parent == folder.resolve()
        ):
            continue
        current = {
            file for kind in (WEIGHTS, SLIDES, PATCHES) for file in files_of(kind, cohort, runs)
        }
        current |= {
            f"slides/{cohort}/heatmaps/{encode(model)}"
            for model in (*study.models, *study.heatmap_models)
        }
        kinds = ("models/*/fold*.safetensors", "predictions/*/fold*.parquet", "heatmaps/*/")
        found = (file.relative_to(root).as_posix() for kind in kinds for file in folder.glob(kind))
        yield from (file for file in found if file not in current)
