"""The jobs that apply trained models to new slides."""

import logging
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from bagbench.cohorts.fold_plan import require_positions
from bagbench.config.slides import CHOSEN
from bagbench.io.names import encode
from bagbench.studies.own_cohort.predictions import models_to_apply, plan_predictions
from bagbench.workflow.cohort_files import Cohorts
from bagbench.workflow.jobs import (
    ANYWHERE,
    BY_OWN_RULE,
    LOCALLY,
    File,
    Given,
    Needs,
    planned,
    stage,
)
from bagbench.workflow.slide_jobs import WEIGHTS, SlideJobs, files_of

_PREDICTED = "slides/{cohort}/predicted/{source}"

_log = logging.getLogger(__name__)


class PredictJobs:
    def __init__(self, cohorts: Cohorts, slides: SlideJobs, gpu: bool) -> None:
        self._cohorts, self._study, self._slides, self._gpu = cohorts, cohorts.study, slides, gpu
        unlabelled = [name for name in cohorts.available if name not in slides.studied]
        self.predictions = plan_predictions(cohorts.study, slides.studied, unlabelled)
        for warning in self.predictions.warnings:
            _log.warning("Warning, `predict`: %s", warning)

    @stage(1, ANYWHERE, "{cohort}", description="slides/{cohort}/folds/description.parquet")
    def describe_training_bags(self, cohort: str) -> Needs:
        """Once for all models and folds, whose chosen weights know their cohort by it."""
        bags = self._cohorts.paths(
            cohort, "bags", ".parquet", self._cohorts.inventory(cohort).labelled
        )
        roster = f"slides/{cohort}/folds/roster.parquet"
        return Needs({"roster": roster, "bags": bags}, {}, self._slides.place(cohort))

    @stage(
        2,
        BY_OWN_RULE,
        "{cohort}/{source}/{model}",
        slides=_PREDICTED + "/{model}.slides.parquet",
        patches=_PREDICTED + "/{model}.patches.parquet",
    )
    def predict_cohort(self, cohort: str, source: str, model: str) -> Needs:
        study = self._study
        models = models_to_apply(study, cohort, source, self.predictions.stored)
        name = planned({encode(name): name for name in models}, model, "model to predict with")
        training = study.training(name)
        listing = self._cohorts[cohort].setting("models")
        require_positions([name], cohort, self._cohorts.inventory(cohort), listing)
        weights: Sequence[File]
        trained_on: Sequence[File]
        if study.predict.folder:
            table = Path(study.predict.folder).expanduser().parent / "slides.csv"
            weights = list(map(Given, planned(self.predictions.stored, name, "stored model")))
            trained_on = [Given(str(table))] * table.exists()
            training_bags = str(table.with_name("bags"))
        else:
            weights = files_of(WEIGHTS, source, self._slides.runs(source, [name]))
            trained_on = [f"slides/{source}/slides.csv"]
            training_bags = self._slides.place(source)["bags"]
        folds = study.folds if study.predict.folder else self._cohorts.study_of(source).folds
        new = {"table": f"slides/{cohort}/slides.csv", "bags": self._cohorts.bags(cohort)}
        return Needs(
            {"weights": weights, "trained_on": trained_on, **new},
            {
                **self._slides.identity(training),
                "skip_bad_slides": study.skip_bad_slides,
                "unlisted": sorted(self._cohorts.inventory(cohort).unlisted),
                "allow_unlike": self._cohorts[cohort].allow_unlike_features,
            },
            {
                **self._slides.place(cohort),
                "unit": self._cohorts[cohort].unit,
                "training_bags": training_bags,
            },
            estimate=self._slides.passes(cohort, training, 5 * folds, self._gpu),
        )

    @stage(
        1,
        LOCALLY,
        "{cohort}/{source}",
        table=f"{_PREDICTED}/predictions.csv",
        script="list_predictions",
    )
    def list_new_predictions(self, cohort: str, source: str) -> Needs:
        models = models_to_apply(self._study, cohort, source, self.predictions.stored)
        folder = _PREDICTED.format(cohort=cohort, source=source)
        files = [f"{folder}/{encode(model)}.slides.parquet" for model in models]
        return Needs({"slides": files}, {"runs": [{"model": model} for model in models]})

    @stage(
        1,
        ANYWHERE,
        "{cohort}/{source}/{model}",
        folder=_PREDICTED + "/heatmaps/{model}/",
        script="draw_heatmaps",
    )
    def draw_new_heatmaps(self, cohort: str, source: str, model: str) -> Needs:
        models = [unquote(model)]
        if model == CHOSEN:
            models = models_to_apply(self._study, cohort, source, self.predictions.stored)
        folder = _PREDICTED.format(cohort=cohort, source=source)
        answers = {
            kind: [f"{folder}/{encode(name)}.{kind}.parquet" for name in models]
            for kind in ("slides", "patches")
        }
        return self._slides.heatmaps(cohort, answers, [{"model": m, "fold": 0} for m in models])
