"""The jobs about a cohort's sites, covariates and subgroups, and what `check` says of those."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from bagbench.cohorts.clinical import Values, read_clinical
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.slides import SlideJobs
from bagbench.report.facts import BAG_COLUMNS
from bagbench.runtime.settings import Settings


class ClinicalJobs:
    def __init__(self, cohorts: Cohorts, slides: SlideJobs) -> None:
        self._cohorts, self._slides = cohorts, slides
        self._bootstrap = cohorts.study.bootstrap.model_dump()
        self._read = cache(lambda name: read_clinical(cohorts[name], cohorts.inventory(name)))

    # The settings of each rule's jobs

    def score_baselines(self, cohort: str) -> Settings:
        return Settings(1, self._values(cohort, "sites", "site_source", "covariates"))

    def describe_patients(self, scored: str) -> Settings:
        return Settings(1, self._values(scored, "covariates", "subgroups"))

    def score_survival(self, scored: str) -> Settings:
        return Settings(1, self._values(scored, "covariates"))

    # For `check`

    def in_words(self, cohort: str) -> Iterator[str]:
        known, slides = self._read(cohort), len(self._cohorts.inventory(cohort).labelled)

        def described(values: Values) -> str:
            distinct = sorted({*values.values()})
            are_levels = isinstance(distinct[0], str)
            kind = (
                f"{len(distinct)} levels" if are_levels else f"{distinct[0]:g} to {distinct[-1]:g}"
            )
            return f"{kind}, and missing for {slides - len(values)} slides"

        if known.sites:
            yield f"The site, from {known.site_source}: {described(known.sites)}."
        if columns := {**known.covariates, **known.subgroups}:
            parts = (f"`{name}`: {described(values)}" for name, values in columns.items())
            yield f"Covariates and subgroups are {'; '.join(parts)}."

    def warning(self, cohort: str) -> str:
        """If the site alone predicts the label in the planned folds. That needs no bag."""
        if len({*self._read(cohort).sites.values()}) < 2:
            return ""
        import pandas as pd  # most plans do without these

        from bagbench.report.tables import with_interval
        from bagbench.scoring.baselines import Baselines
        from bagbench.scoring.covariates import by_bag

        folds, known = self._slides.folds_of(cohort), self._read(cohort)
        task, key = folds.recipes[0].task, BAG_COLUMNS[self._cohorts[cohort].unit]
        splits = pd.DataFrame(
            {"fold": recipe.index, "part": part, **member._asdict()}
            for recipe in folds.recipes
            for part, members in recipe.fold(folds.members).items()
            for member in members
        )
        baselines = Baselines(task, splits, key, **self._bootstrap)
        alone = baselines.alone(by_bag({"site": known.sites}, splits, key))
        row, metric = next(baselines.rows("site", alone)), task.metrics[task.primary]
        if not row["low"] > (metric.chance or 0):
            return ""
        return (
            f"Warning, cohort '{cohort}': the hospital may give the label away. The site alone, "
            f"from {known.site_source}, has a test {metric.name} of {with_interval(row, 'value')}, "
            "so a model can score by telling sites apart. The report will show how far. For the "
            "score at a new site, name the sites' column as the cohort's `group_by`."
        )

    def _values(self, scored: str, *names: str) -> dict[str, Any]:
        known = self._read(scored.partition("/")[0])
        return {"bootstrap": self._bootstrap} | {name: getattr(known, name) for name in names}
