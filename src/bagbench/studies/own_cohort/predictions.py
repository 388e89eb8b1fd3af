"""What the `predict` target makes: which trained models meet which cohorts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from bagbench.config.cohorts import Cohort
from bagbench.config.registry import MODELS, Variant
from bagbench.config.slides import POSTERIOR_MODEL, Slides
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.report.exhibit import Chapter

EARLIER = "earlier"  # stands for the training cohort's name, under `predict.folder`


@dataclass(frozen=True)
class Predictions:
    # The models whose heatmaps are drawn, by the new cohort and the one that trained them.
    pairs: dict[tuple[str, str], list[str]]
    stored: dict[str, list[str]]  # an earlier run's weights, by model
    why_none: str
    warnings: list[str]  # of what is left out

    def chapter(self) -> Chapter:
        folders = [f"slides/{cohort}/predicted/{source}" for cohort, source in self.pairs]
        notes = [
            f"The cohort '{cohort}', by the mean of each model's folds and seeds: see {folder}."
            for (cohort, _), folder in zip(self.pairs, folders, strict=True)
        ]
        files = [
            f"{folder}/{name}"
            for folder, drawn in zip(folders, self.pairs.values(), strict=True)
            for name in ("predictions.csv", *(f"heatmaps/{encode(model)}" for model in drawn))
        ]
        return Chapter(
            "Predictions for new slides", ("predict",), notes + self.warnings, files=files
        )


def plan_predictions(
    study: Slides, labelled: Sequence[str], unlabelled: Sequence[str]
) -> Predictions:
    wanted, usable = study.predict, [*labelled, *unlabelled]
    for name in wanted.trained_on:
        if name in unlabelled:
            raise InputError(f"slides.predict.trained_on: '{name}' has no labels. Add `labels`.")
    cohorts = [name for name in wanted.cohorts or unlabelled if name in usable]
    sources = [name for name in wanted.trainers(labelled) if name in usable]
    stored = {}
    warnings = [
        f"the cohort '{name}' is left out of it, as its `path` is not set."
        for name in (*wanted.cohorts, *wanted.trained_on)
        if name not in usable
    ]
    if wanted.folder:
        lists = [_asked(study, c) for c in study.cohorts if c.name in cohorts] or [study.models]
        listed = list(dict.fromkeys(model for models in lists for model in models))
        sources, stored = [EARLIER], _stored_weights(wanted.folder, listed)
        expected = list(stored) if listed[: len(MODELS)] == list(MODELS) else listed
        warnings += _unused(wanted.folder, expected, list(stored))
    why_none = (
        "no model has been trained on another cohort. Add one with labels, or set "
        "`slides.predict.folder` to an earlier run's `slides/<cohort>/models`"
        if cohorts
        else "every cohort has labels. Add one without, or name one in `slides.predict.cohorts`"
    )
    pairs = {}
    for new, source in ((n, s) for n in cohorts for s in sources if stored or n != s):
        if models := models_to_apply(study, new, source, stored):
            pairs[new, source] = study.model_copy(update={"models": models}).heatmap_models
        else:
            why_none = f"the cohort '{new}' lists no model that '{source}' has. Change its `models`"
            warnings.append(f"{why_none}.")
    return Predictions(pairs, stored, why_none, warnings)


def models_to_apply(study: Slides, new: str, source: str, stored: Iterable[str]) -> list[str]:
    """The trained models, limited to the new cohort's own `models` if it lists any."""
    cohorts = {cohort.name: cohort for cohort in study.cohorts}
    if study.predict.folder:
        return [model for model in stored if model in _asked(study, cohorts[new])]
    trained = study.of(cohorts[source]).models
    return [model for model in trained if model in (cohorts[new].models or trained)]


def _asked(study: Slides, cohort: Cohort) -> list[str]:
    """Which of an earlier run's models to use: those listed, or else all of bagbench's classes."""
    own, root = study.of(cohort), Path(str(study.predict.folder)).expanduser()
    if "models" in own.model_fields_set:
        return own.models
    names = sorted(f.name for f in root.glob("*/") if f.name.partition(".")[0] not in MODELS)
    stored = ((name, _trained_as(root / name)) for name in names)
    return [*MODELS, *(Variant(name, model) for name, model in stored if model in MODELS)]


def _trained_as(folder: Path) -> str:
    """The model that a folder's weights are of."""
    from bagbench.io.formats import weights_stamp  # most plans do without pandas

    return next((weights_stamp(file)["model"] for file in folder.glob("fold*.safetensors")), "")


def _stored_weights(folder: str, models: Sequence[str]) -> dict[str, list[str]]:
    root = Path(folder).expanduser()
    found = {m: sorted(map(str, _current(root, m))) for m in models}
    if not any(found.values()):
        raise InputError(
            f"{folder}: there are no weights of {', '.join(models)} here. Set "
            "slides.predict.folder to an earlier run's results/<name>/slides/<cohort>/models, and "
            "list its models in slides.models."
        )
    for model in (model for model in models if isinstance(model, Variant) and found[model]):
        if (stored := _trained_as(root / model)) != model.model:
            raise InputError(f"{folder}: '{model}' is a variant of {stored} here. Define it so.")
    return {model: files for model, files in found.items() if files}


def _unused(folder: str, wanted: Sequence[str], found: Sequence[str]) -> list[str]:
    """The models that are listed but not stored, and those that are stored but not listed."""
    names = sorted(unquote(entry.name) for entry in Path(folder).expanduser().glob("*/"))
    unlisted = [
        name for name in names if name not in wanted and not name.startswith(f"{POSTERIOR_MODEL}.")
    ]
    warnings = []
    if lacking := [model for model in wanted if model not in found]:
        warnings.append(f"{folder} has no weights of {', '.join(lacking)}, which is left out.")
    if unlisted:
        others = ", ".join(unlisted)
        warnings.append(f"{folder} also has {others}. To use that, list it in slides.models.")
    return warnings


def _current(root: Path, model: str) -> Iterator[Path]:
    """A model's weight files, without those of folds and seeds that `scores.csv` does not list."""
    files, scores = (root / encode(model)).glob("fold*.safetensors"), root.parent / "scores.csv"
    if not scores.exists():
        return files
    from bagbench.io.csv import read_csv  # most plans do without pandas

    runs = read_csv(scores).query("model == @model")
    names = {
        f"fold{fold}_seed{seed}" for fold, seed in zip(runs["fold"], runs["seed"], strict=True)
    }
    return (file for file in files if file.stem in names)
