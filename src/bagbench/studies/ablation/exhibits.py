"""A table of paired differences for each study and cohort that has variants."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from bagbench.config.cohorts import Cohort
from bagbench.config.registry import Variant, model_of
from bagbench.config.slides import Slides
from bagbench.report.exhibit import Chapter, Exhibit, within
from bagbench.studies.shifted_mean.design import SyntheticPlan


def chapters(
    studies: Mapping[str, SyntheticPlan], slides: Slides | None, cohorts: Sequence[Cohort]
) -> list[Chapter]:
    on_bags, on_cohorts = [], []
    for folder, plan in studies.items():
        study, inputs = plan.settings, within(folder, "pairs.csv", "scores.csv")
        if pairs := _pairs(study.models):
            on_bags.append(_table(folder, "synthetic", inputs, pairs, study.bootstrap.level))
    for cohort in cohorts:
        folder = f"slides/{cohort.name}"
        if slides and (pairs := _pairs(slides.of(cohort).models)):
            inputs = within(folder, "differences.csv", "facts.json")
            on_cohorts.append(_table(folder, "cohort", inputs, pairs, slides.bootstrap.level))
    files = [f"{folder}/pairs.csv" for folder in studies]
    return [
        Chapter("Variants on synthetic bags", ("synthetic",), [], on_bags, files),
        Chapter("Variants on the cohorts", ("slides",), [], on_cohorts),
    ]


def _pairs(models: Sequence[str]) -> list[tuple[str, str]]:
    """Each variant with the others of its model, or with all if it has no such relative."""
    kinds = list(map(model_of, models))
    return [
        (model, other)
        for other, model in combinations(sorted(models, key=lambda m: isinstance(m, Variant)), 2)
        if model_of(model) == model_of(other)
        or any(isinstance(m, Variant) and kinds.count(m.model) == 1 for m in (model, other))
    ]


def _table(
    folder: str, kind: str, inputs: dict[str, str], pairs: list[tuple[str, str]], level: float
) -> Exhibit:
    caption = (
        f"Test scores, as means over seeds, with {100 * level:g}% intervals from resamples that "
        "both models share. A model is ahead only if the interval excludes 0 and every seed "
        "agrees; with one seed, that may be the luck of training. Nothing corrects for the number "
        f"of rows. {next(iter(inputs.values()))} has every pair of models."
    )
    stem, title = f"tables/variants_{folder.replace('/', '_')}", f"Paired differences: {folder}"
    return Exhibit(stem, title, caption, f"ablation.tables.{kind}", inputs, {"shown": pairs})
