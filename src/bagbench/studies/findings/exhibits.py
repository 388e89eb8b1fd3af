"""A text for each cohort and generator that has a model which may report a finding."""

from collections.abc import Iterable, Mapping

from bagbench.config.registry import FLOOR, entry, model_of
from bagbench.report.exhibit import Chapter, Exhibit, within
from bagbench.studies.shifted_mean.design import SyntheticPlan


def on_cohort(name: str, models: Iterable[str]) -> list[Exhibit]:
    return _text(f"slides/{name}", "What the models found", models)


def chapters(studies: Mapping[str, SyntheticPlan]) -> list[Chapter]:
    texts = []
    for folder, plan in studies.items():
        generator = folder.partition("/")[2]
        title = f"On the generator '{generator}'" if generator else "On the synthetic study's bags"
        texts += _text(folder, title, {run["model"] for run in plan.runs} - {"bayes"})
    return [Chapter("What the models found", ("synthetic",), exhibits=texts)] if texts else []


def _text(folder: str, title: str, models: Iterable[str]) -> list[Exhibit]:
    """A text if some model reports findings. Baselines and the ceiling report none."""
    entries = (entry(model) for model in models if model_of(model) != FLOOR)
    if not any(model.fits_itself and model.competes for model in entries):
        return []
    stem, caption = f"texts/findings_{folder.replace('/', '_')}", "What over half of its fits say."
    return [Exhibit(stem, title, caption, "findings.texts.grouped", within(folder, "scores.csv"))]
