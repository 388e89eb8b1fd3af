"""The jobs of the slide study: folds, fits, scores and maps."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bagbench.cohorts.find import has_labels
from bagbench.cohorts.fold_plan import Folds, plan_folds
from bagbench.config.cards import is_function
from bagbench.config.cohorts import VolumesCohort
from bagbench.config.models import Training
from bagbench.config.registry import Variant, entry
from bagbench.config.slides import CHOSEN, Adam, fitted_as
from bagbench.io.names import cell_name, encode
from bagbench.plan import resources
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.devices import Devices
from bagbench.plan.resources import Estimate
from bagbench.plan.versions import model_version
from bagbench.plan.wildcards import Row, planned
from bagbench.runtime.settings import Settings
from bagbench.studies.bayes_mil.exhibits import named_examples
from bagbench.studies.own_cohort.report import question_of

_log = logging.getLogger(__name__)

Run = dict[str, Any]  # a model, a fold and a seed


class SlideJobs:
    def __init__(self, cohorts: Cohorts, devices: Devices) -> None:
        self._cohorts, self._study, self._devices = cohorts, cohorts.study, devices
        names, self._of = cohorts.available, cohorts.study_of
        self.training, self._deleted = cache(self._training), cache(self._deleted_now)
        self._fits = cache(lambda cohort: self._of(cohort).fits())
        self.folds: dict[str, Folds] = {}  # of the cohorts that this run has asked about
        # Only a cohort that may lack labels is looked into this early.
        labelled = [n for n in names if has_labels(names[n]) or cohorts.inventory(n).labelled]
        self.outside = [name for name in labelled if name in self._study.predict.cohorts]
        trainers = self._study.predict.trainers(labelled)
        held_out = {n for n in self.outside if n not in trainers and not names[n].shows_paper}
        self.studied = [name for name in labelled if name not in held_out]

    # The settings of each rule's jobs

    def list_training_slides(self, cohort: str) -> Settings:
        values = {
            "members": list(map(list, self.folds_of(cohort).members)),
            "skip_bad_slides": self._study.skip_bad_slides,
            "owner": self._cohorts.owner(cohort),
        }
        composed = self._cohorts[cohort].source == "pcam"
        return Settings(3, values, {**self._cohorts.place(cohort), "composed": composed})

    def describe_training_bags(self, cohort: str) -> Settings:
        return Settings(2, hints=self._cohorts.place(cohort))

    def split_cohort(self, cohort: str, fold: str) -> Settings:
        index, _, size = fold.partition("_size")
        recipes = {str(recipe.index): recipe for recipe in self.folds_of(cohort).recipes}
        recipe, unit = planned(recipes, index, "fold").stored(), self._cohorts[cohort].unit
        return Settings(1, {"recipe": recipe, "unit": unit, "size": int(size or 0)})

    def list_splits(self, cohort: str) -> Settings:
        folds = self.folds_of(cohort)
        facts = self.facts(cohort, folds.description, folds.resampled)
        return Settings(2, {"facts": facts, "folds": len(folds.recipes)})

    def gather_truth(self, cohort: str) -> Settings:
        values = {"skip_bad_slides": self._study.skip_bad_slides}
        return Settings(1, values, self._cohorts.place(cohort))

    def fit_slides(self, cohort: str, model: str, fold: str, seed: str, cell: str) -> Settings:
        training = self.training(cohort, model)
        cells = self._fits(cohort).get(unquote(model), training.cells)
        own = planned({cell_name(c): c for c in cells}, cell, "grid cell")
        values = {
            "model": vars(training.spec.at(own)),
            "version": model_version(training.spec.name),
            "protocol": training.protocol.model_dump(),
            "cell": own,
        }
        hints = {"cache_gb": self._study.cache_gb, **self._cohorts.place(cohort)}
        return Settings(1, values, hints)

    def select_slides(self, cohort: str, model: str, fold: str, seed: str) -> Settings:
        cells = self.training(cohort, model).cells
        values = {**self._identity(cohort, model), "axes": list(cells[0]), "cells": cells}
        return Settings(3, values, self._cohorts.place(cohort))

    def list_training(self, cohort: str) -> Settings:
        runs = self._with_grids(cohort, self.runs(cohort, self._of(cohort).models))
        return Settings(1, {"runs": runs, "fits": self.all_fits(cohort)})

    def score_sizes(self, cohort: str, model: str) -> Settings:
        runs = self._with_grids(cohort, self._smaller(cohort, model))
        values = {**self._identity(cohort, model), "runs": runs, "cells": self.cells(cohort, model)}
        return Settings(2, values, self._cohorts.place(cohort))

    def gather_learning_curve(self, cohort: str) -> Settings:
        metrics = list(self._cohorts.inventory(cohort).task.metrics)
        return Settings(1, {"metrics": metrics, "models": self.models_with_sizes(cohort)})

    def score_slides(self, cohort: str, model: str) -> Settings:
        how = self._study.model_dump(include={"localisation", "bootstrap", "operating_point"})
        return Settings(4, {"runs": self.runs(cohort, [unquote(model)]), **how})

    def summarise_slides(self, cohort: str) -> Settings:
        return Settings(3, {"models": self._of(cohort).models})

    def list_predictions(self, cohort: str) -> Settings:
        runs = self.runs(cohort, self._of(cohort).models)
        return Settings(2, {"runs": runs, "operating_point": self._study.operating_point})

    def score_posteriors(self, cohort: str) -> Settings:
        runs = self.runs(cohort, self._of(cohort).posterior_fits)
        return Settings(2, {"runs": runs, "bootstrap": self._study.bootstrap.model_dump()})

    def compare_cohorts(self) -> Settings:
        questions = {name: question_of(self._cohorts[name]) for name in self.studied}
        models = {name: self._of(name).models for name in self.studied}
        return Settings(2, {"questions": questions, "models": models, "order": self.studied})

    def pick_example_slides(self, cohort: str) -> Settings:
        named = named_examples(self._study, cohort, self.studied, self._cohorts.inventory)
        values = {"runs": self._first_seed(cohort, CHOSEN), "named": named}
        return Settings(1, values, self._cohorts.place(cohort))

    def draw_heatmaps(self, cohort: str, model: str) -> Settings:
        review = {"model": model} in self.if_drawn(cohort)
        return self.heatmaps(cohort, self._first_seed(cohort, model)).having(review=review)

    def write_review(self, cohort: str) -> Settings:
        runs = self._first_seed(cohort, CHOSEN)
        return Settings(1, {"runs": runs, "heatmaps": self.if_drawn(cohort)})

    def hand_over(self, cohort: str) -> Settings:
        study, owner = self._of(cohort), self._cohorts[self._cohorts.owner(cohort)]
        encoder, roles = study.encoder_of(owner), {"slide_id", "position"}
        roles |= {"case_id"} if self._cohorts[cohort].unit == "patient" else set()
        is_own = bool(encoder.weights) or is_function(encoder.name)
        columns = owner.columns.model_dump(include=roles, exclude_none=True)
        card = {
            "operating_point": study.operating_point,
            "interval_level": study.bootstrap.level,
            "source": owner.source,
            "columns": {} if owner.labels else columns,  # of a table of instances
            "tissue_masks": bool(getattr(owner, "masks", None)),
            "encoder_in_zip": is_own and not encoder.card,  # the named ones are gated
        }
        values: dict[str, Any] = {"runs": self.runs(cohort, study.models), "card": card}
        if variants := {m: m.model for m in study.models if isinstance(m, Variant)}:
            values["variants"] = variants
        return Settings(1, values, self._cohorts.place(cohort))

    # What their lists of inputs range over

    def if_encoded(self, cohort: str) -> list[Row]:
        owner = self._cohorts.owner(cohort)
        has_one = owner in self._cohorts.scanned or self._cohorts[owner].source == "volumes"
        return self._cohorts.encoder(owner) if has_one else []

    def all_folds(self, cohort: str) -> list[Row]:
        return [{"fold": fold} for fold in range(len(self.folds_of(cohort).recipes))]

    def deleted_bags(self, cohort: str) -> list[Row]:
        """Nothing, unless bags that the roster lists have since been deleted."""
        return self._deleted(cohort)

    def if_supervised(self, cohort: str, model: str) -> list[Row]:
        return [{}] if entry(self.training(cohort, model).spec.name).told_patch_labels else []

    def if_drawn(self, cohort: str) -> list[Row]:
        """The heatmaps of each fold's chosen model, unless none are wanted."""
        study = self._of(cohort)
        return [{"model": encode(study.chosen)}] if study.heatmap_models else []

    def cells(self, cohort: str, model: str) -> list[Row]:
        shared = {} if fitted_as(model) == model else {"model": fitted_as(model)}
        return [{"cell": cell_name(cell), **shared} for cell in self.training(cohort, model).cells]

    def models(self, cohort: str) -> list[Row]:
        return [{"model": encode(model)} for model in self._of(cohort).models]

    def models_with_sizes(self, cohort: str) -> list[Row]:
        return self.models(cohort) if self.folds_of(cohort).sizes else []

    def runs_of(self, cohort: str, model: str) -> list[Row]:
        return spelled(self.runs(cohort, [unquote(model)]))

    def all_runs(self, cohort: str) -> list[Row]:
        return spelled(self.runs(cohort, self._of(cohort).models))

    def posterior_runs(self, cohort: str) -> list[Row]:
        return spelled(self.runs(cohort, self._of(cohort).posterior_fits))

    def first_seed_runs(self, cohort: str, model: str = CHOSEN) -> list[Row]:
        return spelled(self._first_seed(cohort, model))

    def all_fits(self, cohort: str) -> list[Row]:
        return self._each_cell(cohort, self.all_runs(cohort))

    def smaller_runs(self, cohort: str, model: str) -> list[Row]:
        runs = spelled(self._smaller(cohort, model))
        return [{**run, "fold": f"{run['fold']}_size{run['size']}"} for run in runs]

    def smaller_fits(self, cohort: str, model: str) -> list[Row]:
        return self._each_cell(cohort, self.smaller_runs(cohort, model))

    def studied_cohorts(self) -> list[Row]:
        return [{"cohort": name} for name in self.studied]

    def studied_models(self) -> list[Row]:
        return [{"cohort": name, **row} for name in self.studied for row in self.models(name)]

    # What they ask a cluster for

    def fitting(self, cohort: str, model: str) -> Estimate:
        training, sizes = self.training(cohort, model), self._cohorts.bag_megabytes(cohort)
        budget = training.protocol.budget(len(self.folds_of(cohort).members))
        name, gpu = training.spec.name, self._devices.has_gpu(model)
        passes = resources.fit_passes(name, budget.epochs)
        batch = training.protocol.batch_size
        return resources.slide_passes(name, sizes, passes, self._study.cache_gb, gpu, batch)

    def fit_memory(self, cohort: str, model: str) -> dict[str, float]:
        """The two parts of what a fit asks for, so that it can divide what it gets."""
        estimate = self.fitting(cohort, model)
        return {"working_mb": estimate.working_mb, "cache_mb": estimate.cache_mb}

    def selecting(self, cohort: str, model: str) -> Estimate:
        return self._passes(cohort, model, len(self.cells(cohort, model)))

    def scoring_sizes(self, cohort: str, model: str) -> Estimate:
        return self._passes(cohort, model, len(self._smaller(cohort, model)))

    def _passes(self, cohort: str, model: str, passes: int) -> Estimate:
        name, sizes = self.training(cohort, model).spec.name, self._cohorts.bag_megabytes(cohort)
        return resources.slide_passes(name, sizes, passes, cache_gb=0, gpu=False)

    # What these share with the jobs that predict

    def runs(self, cohort: str, models: Sequence[str], seeds: Sequence[int] = ()) -> list[Run]:
        """Every model, fold and seed. The fits of Fig. 3 have fewer folds."""
        study, folds = self._of(cohort), range(len(self.folds_of(cohort).recipes))
        fewer = folds[: study.posteriors.folds]
        return [
            {"model": model, "fold": fold, "seed": seed}
            for model in models
            for fold in (fewer if model in study.posterior_fits else folds)
            for seed in seeds or study.seeds
        ]

    def pool_size(self, cohort: str) -> int:
        """The patches that a cohort's bags are composed from, or 0 if they are not composed."""
        is_composed = self._cohorts[cohort].source == "pcam"
        return len(self._cohorts.tiles(cohort).tiles) if is_composed else 0

    def folds_of(self, cohort: str) -> Folds:
        if cohort not in self.folds:
            found = self._cohorts.inventory(cohort)
            self.folds[cohort] = plan_folds(self._study, self._cohorts[cohort], found)
            if large := sorted(set(self._study.sizes) - set(self.folds[cohort].sizes)):
                text = "Warning, cohort '%s': its folds train on too few patients for the sizes %s."
                _log.warning(text, cohort, large)
        return self.folds[cohort]

    def facts(self, cohort: str, split: str, groups: str) -> dict[str, Any]:
        found, settings = self._cohorts.inventory(cohort), self._cohorts[cohort]
        return {
            "split": split,
            "groups": groups,
            "class_names": list(found.task.names),
            "kind": found.task.kind,
            "unit": settings.unit,
            "column": found.column,
            "has_patients": found.has_patients,
            "has_positions": found.has_positions,
            "understood": found.interpretation,
            "of_scans": settings.of_scans,
            "region": settings.region if isinstance(settings, VolumesCohort) else None,
            "is_camelyon16": found.benchmark == "camelyon16",
        }

    def _identity(self, cohort: str, model: str) -> dict[str, Any]:
        name = self.training(cohort, model).spec.name
        return {"model": name, "version": model_version(name)}

    def heatmaps(self, cohort: str, runs: Sequence[Run]) -> Settings:
        """The thumbnails change when the images do, so those need not be read for a digest."""
        values = {
            "heatmaps": self._study.heatmaps.model_dump(include={"slides", "top", "tiles"}),
            "origins": {s.id: s.origin for s in self._cohorts.inventory(cohort).slides if s.origin},
            "runs": runs,
            "image_stamps": self._cohorts.image_stamps(cohort),
            "review": False,
        }
        owner = self._cohorts[self._cohorts.owner(cohort)]
        tiles = owner.model_dump_json() if owner.source == "patches" else None
        hints = {"images": self._cohorts.images(cohort), "cohort_of_tiles": tiles}
        return Settings(2, values, hints | self._cohorts.place(cohort))

    def _first_seed(self, cohort: str, model: str) -> list[Run]:
        models = self._of(cohort).models if model == CHOSEN else [unquote(model)]
        return self.runs(cohort, models, self._study.seeds[:1])

    def _smaller(self, cohort: str, model: str) -> list[Run]:
        whole = self.runs(cohort, [unquote(model)])
        return [run | {"size": size} for size in self.folds_of(cohort).sizes for run in whole]

    def _each_cell(self, cohort: str, runs: Sequence[Row]) -> list[Row]:
        return [{**run, **cell} for run in runs for cell in self.cells(cohort, run["model"])]

    def _with_grids(self, cohort: str, runs: Sequence[Run]) -> list[Run]:
        """The runs, each with its grid's axes and its number of cells."""
        grids = (self.training(cohort, encode(run["model"])).cells for run in runs)
        return [r | {"axes": list(g[0]), "cells": len(g)} for r, g in zip(runs, grids, strict=True)]

    def _training(self, cohort: str, model: str) -> Training[Adam]:
        """A model of another cohort can be asked for by its files' paths."""
        study = self._of(cohort).model_copy(update={"models": self._study.all_models})
        names = {encode(name): name for name in (*study.models, *study.posterior_fits)}
        return study.training(planned(names, model, "slide model"))

    def _deleted_now(self, cohort: str) -> list[Row]:
        if not Path(self._cohorts.root, "slides", cohort, "folds/roster.parquet").exists():
            return []
        folder, rows = Path(self._cohorts.folder(cohort), "bags"), self._cohorts.labelled(cohort)
        bags = (folder / f"{row['slide']}.parquet" if row["slide"] else folder for row in rows)
        return [row for row, bag in zip(rows, bags, strict=True) if not bag.exists()]


def spelled(runs: Sequence[Run]) -> list[Row]:
    return [run | {"model": encode(run["model"])} for run in runs]
