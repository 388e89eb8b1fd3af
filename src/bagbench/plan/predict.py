"""The jobs that apply trained models to new slides. `source` is the cohort that trained them."""

import logging
from pathlib import Path
from urllib.parse import unquote

from bagbench.cohorts.fold_plan import require_positions
from bagbench.config.registry import model_of
from bagbench.config.slides import CHOSEN
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.devices import Devices
from bagbench.plan.resources import Estimate, slide_passes
from bagbench.plan.slides import SlideJobs
from bagbench.plan.versions import model_version
from bagbench.plan.wildcards import Row, planned
from bagbench.report.facts import BAG_COLUMNS
from bagbench.runtime.settings import Settings
from bagbench.studies.own_cohort.predictions import models_to_apply, plan_predictions
from bagbench.tasks import Task, task_of

_log = logging.getLogger(__name__)


class PredictJobs:
    def __init__(self, cohorts: Cohorts, slides: SlideJobs, devices: Devices) -> None:
        self._cohorts, self._study, self._slides = cohorts, cohorts.study, slides
        self._earlier, self._devices = cohorts.study.predict.folder, devices
        unlabelled = [name for name in cohorts.available if name not in slides.studied]
        wanted = plan_predictions(cohorts.study, slides.studied, unlabelled)
        self.predictions, self.scored = wanted, list[tuple[str, str]]()
        for cohort, source in (pair for pair in wanted.pairs if pair[0] in slides.outside):
            try:
                self._labels(cohort, source)
                self.scored.append((cohort, source))
            except InputError as error:
                wanted.warnings.append(str(error))
        for warning in self.predictions.warnings:
            _log.warning("Warning, `predict`: %s", warning)

    # The settings of each rule's jobs

    def predict_cohort(self, cohort: str, source: str, model: str) -> Settings:
        models = self._models(cohort, source)
        name = planned({encode(name): name for name in models}, model, "model to predict with")
        new, found = self._cohorts[cohort], self._cohorts.inventory(cohort)
        require_positions([name], cohort, found, new.setting("models"))
        if self._earlier:
            folder = Path(self._earlier).expanduser().parent
            weights = planned(self.predictions.stored, name, "stored model")
            tables = [str(file) for file in [folder / "slides.csv"] if file.exists()]
        else:
            folder, weights, tables = Path(self._cohorts.folder(source)), [], []
        values = {
            "model": model_of(name),
            "version": model_version(model_of(name)),
            "runs": self.trained(source, model),
            "skip_bad_slides": self._study.skip_bad_slides,
            "unlisted": sorted(found.unlisted),
            "allow_unlike": new.allow_unlike_features,
        }
        hints = {
            **self._cohorts.place(cohort),
            "unit": new.unit,
            "training_bags": str(folder / "bags"),
            "earlier_weights": weights,
            "earlier_tables": tables,
        }
        return Settings(3, values, hints, [*weights, *tables])

    def list_new_predictions(self, cohort: str, source: str) -> Settings:
        """An earlier run brings thresholds only if its predictions lie beside its weights."""
        models, stored = self._models(cohort, source), self.predictions.stored
        weights = [(model, Path(file)) for model in models for file in stored.get(model, ())]
        earlier = [
            str(file.parents[2] / "predictions" / file.parent.name / f"{file.stem}.slides.parquet")
            for _, file in weights
        ]
        if not all(Path(file).exists() for file in earlier):
            weights, earlier = [], []
        validated = [{"model": model} for model, _ in weights]
        values = {
            "runs": [{"model": model} for model in models],
            "validated": validated if self._earlier else self._slides.runs(source, models),
            "operating_point": self._study.operating_point,
        }
        return Settings(2, values, {"earlier": earlier}, earlier)

    def score_outside(self, cohort: str, source: str) -> Settings:
        found, (task, unit) = self._cohorts.inventory(cohort), self._trained_for(source)
        slides, by = found.labelled, self._cohorts[cohort].group_by
        labels: dict[str, list[object]] = {
            "slide_id": [slide.id for slide in slides],
            "label": self._labels(cohort, source),
            "time": [slide.time for slide in slides],
        }
        groups = "patients" if found.has_patients else "slides"
        if by not in BAG_COLUMNS.values():
            labels["group"], groups = list(found.groups(by).values()), f"groups of {by}"
        facts = self._slides.facts(cohort, f"outside validation of '{source}'", groups)
        values = {
            "labels": labels,
            "facts": facts | {"class_names": list(task.names), "unit": unit},
            "models": self._models(cohort, source),
            "bootstrap": self._study.bootstrap.model_dump(),
        }
        return Settings(1, values)

    def draw_new_heatmaps(self, cohort: str, source: str, model: str) -> Settings:
        models = (unquote(row["model"]) for row in self.models(cohort, source, model))
        return self._slides.heatmaps(cohort, [{"model": name, "fold": 0} for name in models])

    # What their lists of inputs range over

    def trained(self, source: str, model: str) -> list[Row]:
        """The model's runs, unless an earlier run's folder has its weights."""
        return [] if self._earlier else self._slides.runs_of(source, model)

    def validated(self, cohort: str, source: str) -> list[Row]:
        models = self.models(cohort, source)
        return [run for row in models for run in self.trained(source, row["model"])]

    def if_trained_here(self) -> list[Row]:
        return [] if self._earlier else [{}]

    def models(self, cohort: str, source: str, model: str = CHOSEN) -> list[Row]:
        names = map(encode, self._models(cohort, source)) if model == CHOSEN else [model]
        return [{"model": name} for name in names]

    def predicting(self, cohort: str, source: str, model: str) -> Estimate:
        members = len(self.trained(source, model)) or self._study.folds
        sizes, gpu = self._cohorts.bag_megabytes(cohort), self._devices.has_gpu(model)
        return slide_passes(unquote(model), sizes, 5 * members, cache_gb=0, gpu=gpu)

    def _models(self, cohort: str, source: str) -> list[str]:
        return models_to_apply(self._study, cohort, source, self.predictions.stored)

    def _trained_for(self, source: str) -> tuple[Task, str]:
        """The models' task and unit."""
        if not self._earlier:
            return self._cohorts.inventory(source).task, self._cohorts[source].unit
        from bagbench.io.formats import weights_stamp  # most plans do without pandas

        stamp = weights_stamp(next(iter(self.predictions.stored.values()))[0])
        details = stamp["details"]
        return task_of(details | stamp), details.get("unit") or "slide"

    def _labels(self, cohort: str, source: str) -> list[object]:
        """Those of the cohort's labelled slides, in the terms of the models' task."""
        found, task = self._cohorts.inventory(cohort), self._trained_for(source)[0]
        if labels := found.task.recoded([slide.label for slide in found.labelled], task):
            return labels
        ours, theirs = (
            f"{own.kind} ({', '.join(own.names)})" if own.has_classes else own.kind
            for own in (found.task, task)
        )
        raise InputError(
            f"the cohort '{cohort}' is not scored by the models of '{source}': its labels are "
            f"{ours}, and theirs {theirs}. Give both one `task`, and name their classes alike."
        )
