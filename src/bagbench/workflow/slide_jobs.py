"""The jobs of the slide study: folds, fits, scores and maps."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bagbench.cohorts.find import has_labels
from bagbench.cohorts.fold_plan import Folds, plan_folds
from bagbench.config.models import Training
from bagbench.config.registry import entry
from bagbench.config.slides import CHOSEN, Adam
from bagbench.io.names import cell_name, encode
from bagbench.report.exhibit import within
from bagbench.studies.bayes_mil.exhibits import named_examples
from bagbench.studies.own_cohort.report import question_of
from bagbench.workflow import adoption, resources
from bagbench.workflow.cohort_files import Cohorts
from bagbench.workflow.jobs import (
    ANYWHERE,
    BY_OWN_RULE,
    LOCALLY,
    SIZED,
    Needs,
    planned,
    stage,
)
from bagbench.workflow.versions import model_version

_MEASURES = ("scores", "summary", "seeds", "ways", "histograms", "draws", "contrasts")
_SUMMARIES = ("scores", "summary", "differences", "maps", "histograms", "contrasts")
_COHORT, _RUN = "slides/{cohort}", "{model}/fold{fold}_seed{seed}"
WEIGHTS = f"{_COHORT}/models/{_RUN}.safetensors"
SLIDES, PATCHES = (f"{_COHORT}/predictions/{_RUN}.{kind}.parquet" for kind in ("slides", "patches"))

_log = logging.getLogger(__name__)

Run = dict[str, Any]  # a model, a fold and a seed


class SlideJobs:
    def __init__(self, cohorts: Cohorts, gpu: bool) -> None:
        self._cohorts, self._study, self._gpu = cohorts, cohorts.study, gpu
        names, self._of = cohorts.available, cohorts.study_of
        self.training = cache(self._training)
        self.folds: dict[str, Folds] = {}  # of the cohorts that this run has asked about
        # Only a cohort that may lack labels is looked into this early.
        self.studied = [n for n in names if has_labels(names[n]) or cohorts.inventory(n).labelled]
        self._bags_at_hand = cache(self._bags_at_hand_now)

    @stage(2, ANYWHERE, "{cohort}", roster=f"{_COHORT}/folds/roster.parquet")
    def list_training_slides(self, cohort: str) -> Needs:
        """Fits reach the bags through this one file, or planning CAMELYON would take minutes."""
        members = list(map(list, self.folds_of(cohort).members))
        params = {"members": members, "skip_bad_slides": self._study.skip_bad_slides}
        place, composed = self.place(cohort), self._cohorts[cohort].source == "pcam"
        known = {
            m.slide_id: (m.case_id, m.group, m.label, m.time) for m in self.folds[cohort].members
        }
        return Needs(
            {"bags": self._training_bags(cohort)},
            params,
            {**place, "composed": composed},
            keeps=partial(adoption.without_twins, place["folder"], known, composed),
        )

    @stage(1, BY_OWN_RULE, "{cohort}", flag=f"{_COHORT}/folds/bags_restored")
    def restore_bags(self, cohort: str) -> Needs:
        """What fits wait for if bags have been deleted."""
        return Needs({"bags": self._training_bags(cohort)})

    @stage(1, LOCALLY, "{cohort}/fold{fold}", fold=_COHORT + "/folds/fold{fold}.parquet")
    def split_cohort(self, cohort: str, fold: str) -> Needs:
        folds = self.folds_of(cohort)
        index, _, size = fold.partition("_size")
        recipe = planned({str(recipe.index): recipe for recipe in folds.recipes}, index, "fold")
        params = {
            "recipe": recipe.stored(),
            "unit": self._cohorts[cohort].unit,
            "size": int(size or 0),
        }
        return Needs({"roster": f"slides/{cohort}/folds/roster.parquet"}, params)

    @stage(
        1,
        BY_OWN_RULE,
        f"{{cohort}}/{_RUN}/{{cell}}",
        history=f"{_COHORT}/fits/{_RUN}/{{cell}}/history.parquet",
        weights=f"{_COHORT}/fits/{_RUN}/{{cell}}/weights.safetensors",
    )
    def fit_slides(self, cohort: str, model: str, fold: str, seed: str, cell: str) -> Needs:
        training = self.training(cohort, model)
        told = entry(training.spec.name).told_patch_labels
        truth = f"slides/{cohort}/measures/truth.parquet" if told else []
        protocol = training.protocol.model_dump(
            exclude=None if training.protocol.clip else {"clip"}
        )
        epochs = training.protocol.budget(len(self.folds_of(cohort).members)).epochs
        return Needs(
            {"fold": f"slides/{cohort}/folds/fold{fold}.parquet", "truth": truth},
            {
                "model": vars(training.spec),
                "version": model_version(training.spec.name),
                "protocol": protocol,
                "cell": planned({cell_name(c): c for c in training.cells}, cell, "grid cell"),
            },
            {"cache_bytes": self._study.cache_gb * 1e9, **self.place(cohort)},
            self._bags_at_hand(cohort),
            estimate=self.passes(cohort, training, epochs, self._gpu),
        )

    @stage(2, BY_OWN_RULE, f"{{cohort}}/{_RUN}", weights=WEIGHTS, slides=SLIDES, patches=PATCHES)
    def select_slides(self, cohort: str, model: str, fold: str, seed: str) -> Needs:
        training = self.training(cohort, model)
        fits = self._fits(cohort, [{"model": unquote(model), "fold": fold, "seed": seed}])
        return Needs(
            {
                "fold": f"slides/{cohort}/folds/fold{fold}.parquet",
                "description": f"slides/{cohort}/folds/description.parquet",
                **fits,
            },
            {**self.identity(training), "axes": list(training.cells[0])},
            self.place(cohort),
            implied=self._bags_at_hand(cohort),
            estimate=self.passes(cohort, training, len(training.cells), gpu=False),
        )

    @stage(1, LOCALLY, "{cohort}", table=f"{_COHORT}/training.csv")
    def list_training(self, cohort: str) -> Needs:
        runs = self.runs(cohort, self._of(cohort).models)
        return Needs(
            {"histories": self._fits(cohort, runs)["histories"]},
            {"runs": self._grids(cohort, runs)},
        )

    @stage(2, BY_OWN_RULE, "{cohort}/{model}", table=f"{_COHORT}/measures/{{model}}/sizes.csv")
    def score_sizes(self, cohort: str, model: str) -> Needs:
        training, whole = self.training(cohort, model), self.runs(cohort, [unquote(model)])
        runs = [run | {"size": size} for size in self.folds_of(cohort).sizes for run in whole]
        subsets = [run | {"fold": f"{run['fold']}_size{run['size']}"} for run in runs]
        folds = [f"slides/{cohort}/folds/fold{run['fold']}.parquet" for run in subsets]
        return Needs(
            {"folds": folds, **self._fits(cohort, subsets)},
            {**self.identity(training), "runs": self._grids(cohort, runs)},
            self.place(cohort),
            self._bags_at_hand(cohort),
            estimate=self.passes(cohort, training, len(runs), gpu=False),
        )

    @stage(1, LOCALLY, "{cohort}", table=f"{_COHORT}/learning_curve.csv")
    def gather_learning_curve(self, cohort: str) -> Needs:
        models = self._of(cohort).models if self.folds_of(cohort).sizes else []
        smaller = [f"slides/{cohort}/measures/{encode(model)}/sizes.csv" for model in models]
        return Needs(
            {"smaller": smaller, **within(f"slides/{cohort}", "scores.csv", "splits.csv")},
            {"metrics": list(self._cohorts.inventory(cohort).task.metrics)},
        )

    @stage(2, LOCALLY, table="slides/comparisons.csv")
    def compare_cohorts(self) -> Needs:
        names = self.studied
        measures = [
            f"slides/{name}/measures/{encode(model)}/{table}.parquet"
            for name in names
            for model, table in product(self._of(name).models, ("summary", "draws", "seeds"))
        ]
        questions = {name: question_of(self._cohorts[name]) for name in names}
        models = {name: self._of(name).models for name in names}
        return Needs(
            {"splits": [f"slides/{name}/splits.csv" for name in names], "measures": measures},
            {"questions": questions, "models": models},
        )

    @stage(1, ANYWHERE, "{cohort}", truth=f"{_COHORT}/measures/truth.parquet")
    def gather_truth(self, cohort: str) -> Needs:
        files = {"truth": self._cohorts.truth(cohort), "bags": self._training_bags(cohort)}
        params = {"skip_bad_slides": self._study.skip_bad_slides}
        return Needs({"slides": f"slides/{cohort}/slides.csv", **files}, params, self.place(cohort))

    @stage(
        3,
        SIZED,
        "{cohort}/{model}",
        measures=[f"{_COHORT}/measures/{{model}}/{name}.parquet" for name in _MEASURES],
    )
    def score_slides(self, cohort: str, model: str) -> Needs:
        runs, study = self.runs(cohort, [unquote(model)]), self._study
        root, answers = self._cohorts.root, _answers(cohort, runs)
        return Needs(
            {
                **answers,
                **within(f"slides/{cohort}", "splits.csv"),
                "truth": f"slides/{cohort}/measures/truth.parquet",
            },
            {"runs": runs, **study.model_dump(include={"localisation", "bootstrap"})},
            estimate=lambda: resources.scoring([Path(root, file) for file in answers["patches"]]),
        )

    @stage(3, LOCALLY, "{cohort}", tables=[f"{_COHORT}/{name}.csv" for name in _SUMMARIES])
    def summarise_slides(self, cohort: str) -> Needs:
        models = self._of(cohort).models
        folders = [f"slides/{cohort}/measures/{encode(model)}" for model in models]
        return Needs(
            {name: [f"{folder}/{name}.parquet" for folder in folders] for name in _MEASURES},
            {"models": models},
        )

    @stage(2, LOCALLY, "{cohort}", splits=f"{_COHORT}/splits.csv", facts=f"{_COHORT}/facts.json")
    def list_splits(self, cohort: str) -> Needs:
        folds, found = self.folds_of(cohort), self._cohorts.inventory(cohort)
        facts = {
            "split": folds.description,
            "groups": folds.resampled,
            "class_names": list(found.task.names),
            "kind": found.task.kind,
            "unit": self._cohorts[cohort].unit,
            **{
                key: getattr(found, key)
                for key in ("column", "has_patients", "has_positions", "understood")
            },
            "is_camelyon16": found.benchmark == "camelyon16",
        }
        files = [f"slides/{cohort}/folds/fold{n}.parquet" for n in range(len(folds.recipes))]
        return Needs({"folds": files}, {"facts": facts})

    @stage(1, LOCALLY, "{cohort}", table=f"{_COHORT}/predictions.csv")
    def list_predictions(self, cohort: str) -> Needs:
        runs = self.runs(cohort, self._of(cohort).models)
        return Needs({"slides": files_of(SLIDES, cohort, runs)}, {"runs": runs})

    @stage(
        2,
        LOCALLY,
        "{cohort}",
        scores=f"{_COHORT}/posteriors.csv",
        differences=f"{_COHORT}/posterior_differences.csv",
    )
    def score_posteriors(self, cohort: str) -> Needs:
        runs = self.runs(cohort, self._of(cohort).variants)
        params = {"runs": runs, "bootstrap": self._study.bootstrap.model_dump()}
        return Needs(
            {"slides": files_of(SLIDES, cohort, runs), "splits": f"slides/{cohort}/splits.csv"},
            params,
        )

    @stage(1, ANYWHERE, "{cohort}", examples=f"{_COHORT}/examples.parquet")
    def pick_example_slides(self, cohort: str) -> Needs:
        study, runs = self._study, self.runs(cohort, self._of(cohort).models, self._study.seeds[:1])
        named = named_examples(study, cohort, self.studied, self._cohorts.inventory)
        return Needs(
            {
                "slides": f"slides/{cohort}/slides.csv",
                "splits": f"slides/{cohort}/splits.csv",
                "patches": files_of(PATCHES, cohort, runs),
                "scenery": self._cohorts.scenery(cohort),
            },
            {"runs": runs, "named": named},
            self.place(cohort),
        )

    @stage(1, ANYWHERE, "{cohort}/{model}", folder=_COHORT + "/heatmaps/{model}/")
    def draw_heatmaps(self, cohort: str, model: str) -> Needs:
        models = self._of(cohort).models if model == CHOSEN else [unquote(model)]
        runs = self.runs(cohort, models, self._study.seeds[:1])
        return self.heatmaps(cohort, _answers(cohort, runs), runs)

    def runs(self, cohort: str, models: Sequence[str], seeds: Sequence[int] = ()) -> list[Run]:
        """Every model, fold and seed. The variants of Fig. 3 have fewer folds."""
        study, folds = self._of(cohort), range(len(self.folds_of(cohort).recipes))
        return [
            {"model": model, "fold": fold, "seed": seed}
            for model in models
            for fold in (folds[: study.posteriors.folds] if model in study.variants else folds)
            for seed in seeds or study.seeds
        ]

    def folds_of(self, cohort: str) -> Folds:
        if cohort not in self.folds:
            found = self._cohorts.inventory(cohort)
            self.folds[cohort] = plan_folds(self._study, self._cohorts[cohort], found)
            if large := sorted(set(self._study.sizes) - set(self.folds[cohort].sizes)):
                message = (
                    "Warning, cohort '%s': its folds train on too few patients for the sizes %s."
                )
                _log.warning(message, cohort, large)
        return self.folds[cohort]

    def place(self, cohort: str) -> dict[str, str]:
        return {
            "folder": self._cohorts.folder(cohort),
            "bags": f"{self._cohorts.folder(cohort)}/bags",
        }

    def _fits(self, cohort: str, runs: Sequence[Run]) -> dict[str, list[str]]:
        """The files of every grid cell of these runs."""
        folders = [
            f"{folder}/{cell_name(cell)}"
            for run, folder in zip(
                runs, files_of(f"{_COHORT}/fits/{_RUN}", cohort, runs), strict=True
            )
            for cell in self.training(cohort, encode(run["model"])).cells
        ]
        names = {"histories": "history.parquet", "weights": "weights.safetensors"}
        return {kind: [f"{folder}/{name}" for folder in folders] for kind, name in names.items()}

    def _grids(self, cohort: str, runs: Sequence[Run]) -> list[Run]:
        """The runs, each with its grid's axes and its number of cells."""
        grids = (self.training(cohort, encode(run["model"])).cells for run in runs)
        return [r | {"axes": list(g[0]), "cells": len(g)} for r, g in zip(runs, grids, strict=True)]

    def _training(self, cohort: str, model: str) -> Training[Adam]:
        """A model of another cohort can be asked for by its files' paths."""
        study = self._of(cohort).model_copy(update={"models": self._study.all_models})
        names = {encode(name): name for name in (*study.models, *study.variants)}
        return study.training(planned(names, model, "slide model"))

    def identity(self, training: Training[Adam]) -> dict[str, Any]:
        return {"model": training.spec.name, "version": model_version(training.spec.name)}

    def _training_bags(self, cohort: str) -> list[str]:
        labelled = self._cohorts.inventory(cohort).labelled
        return self._cohorts.paths(cohort, "bags", ".parquet", labelled)

    def _bags_at_hand_now(self, cohort: str) -> list[str]:
        """Nothing, unless bags are missing that the roster lists."""
        root, flag = self._cohorts.root, f"slides/{cohort}/folds/bags_restored"
        listed = Path(root, flag).with_name("roster.parquet").exists()
        whole = not listed or all(Path(root, bag).exists() for bag in self._training_bags(cohort))
        return [] if whole else [flag]

    def passes(
        self, cohort: str, training: Training[Adam], passes: int, gpu: bool
    ) -> Callable[[], resources.Estimate]:
        def estimate() -> resources.Estimate:
            sizes = self._cohorts.bag_megabytes(cohort)
            return resources.slide_passes(
                training.spec.name, sizes, passes, self._study.cache_gb, gpu
            )

        return estimate

    def heatmaps(self, cohort: str, answers: dict[str, list[str]], runs: Sequence[Run]) -> Needs:
        """The thumbnails vouch for the images, so those need not be read whole for a digest."""
        images, table = self._cohorts.images(cohort), f"slides/{cohort}/slides.csv"
        origins = {s.id: s.origin for s in self._cohorts.inventory(cohort).slides if s.origin}
        files = [self._cohorts.file(cohort, image) for image in images.values()]
        return Needs(
            {**answers, "table": table, "scenery": self._cohorts.scenery(cohort)},
            {
                "settings": self._study.heatmaps.model_dump(include={"slides", "top", "tiles"}),
                "origins": origins,
                "runs": runs,
            },
            {
                "images": {slide: image.path for slide, image in images.items()},
                **self.place(cohort),
            },
            [file for file in files if isinstance(file, str)],
        )


def files_of(pattern: str, cohort: str, runs: Sequence[Run]) -> list[str]:
    return [pattern.format(cohort=cohort, **run | {"model": encode(run["model"])}) for run in runs]


def _answers(cohort: str, runs: Sequence[Run]) -> dict[str, list[str]]:
    return {"slides": files_of(SLIDES, cohort, runs), "patches": files_of(PATCHES, cohort, runs)}
