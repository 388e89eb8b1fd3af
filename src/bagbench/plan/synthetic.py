"""The synthetic study and the gap benchmark.

Each generator of the benchmark is a synthetic study in a folder of its own, so both go through the
same rules, as does each of `longer_blocks`. The wildcard `study` is that folder: `synthetic`,
`gap/<generator>` or `blocks/<block>`. The tests of the MIL assumption have no Bayes estimator, so
they share the rule that fits and no other.
"""

from typing import Any

from bagbench.config.gap import ASSUMPTION_WIDTH
from bagbench.config.models import Training
from bagbench.config.root import Config
from bagbench.config.synthetic import Sgd, ShiftedMean
from bagbench.io.errors import InputError
from bagbench.io.names import encode, number
from bagbench.plan import resources
from bagbench.plan.devices import Devices
from bagbench.plan.resources import Estimate
from bagbench.plan.versions import model_version
from bagbench.plan.wildcards import Row, planned
from bagbench.runtime.settings import Settings
from bagbench.studies.gap.assumption_design import FOLDER, AssumptionPlan
from bagbench.studies.shifted_mean.design import (
    FitPlan,
    SyntheticPlan,
    plan_studies,
    predictions_of,
)

_AS_LARGE = ShiftedMean(m=ASSUMPTION_WIDTH, s_high=50)  # as the tests' bags, for estimates


class SyntheticJobs:
    def __init__(self, settings: Config, devices: Devices) -> None:
        self.studies, self.assumptions = plan_studies(settings), AssumptionPlan.of(settings)
        first = self.studies.get("synthetic")
        self.all_studies = self.studies | (first.longer_blocks if first else {})
        self._devices = devices

    # The settings of each rule's jobs

    def generate_bags(self, study: str, dataset: str) -> Settings:
        data = self._plan(study).settings.data.model_dump()
        return Settings(1, {"data": data, "dataset": vars(self._dataset(study, dataset))})

    def generate_test_bags(self, study: str, delta: str) -> Settings:
        plan = self._plan(study)
        data, shift = plan.settings.data.model_dump(), planned(plan.deltas, delta, "delta")
        return Settings(1, {"data": data, "n": plan.settings.n_test, "delta": shift})

    def generate_assumption_bags(self, dataset: str, part: str) -> Settings:
        point = planned(self._tests.datasets, dataset, "data set")
        n = {"train": point.n, "val": point.n // 4, "test": self._tests.settings.n_test}[part]
        return Settings(1, {"bags": vars(point) | {"part": part, "n": n}})

    def predict_bayes(self, study: str, delta: str) -> Settings:
        return Settings(1)

    def fit_synthetic(self, study: str, model: str, dataset: str, cells: str) -> Settings:
        training = self._training(study, model, dataset)
        pack = planned(self._fits(study).packs(model, dataset), cells, "pack")
        values = {
            "model": vars(training.spec.at(pack[0])),
            "version": model_version(training.spec.name),
            "sgd": training.protocol.model_dump(),
            "cells": pack,
            "seed": self._dataset(study, dataset).seed,
        }
        return Settings(1, values)

    def select_synthetic(self, study: str, model: str, dataset: str) -> Settings:
        training = self._training(study, model, dataset)
        name, axes = training.spec.name, list(training.cells[0])
        packs = self.packs(model, dataset, study)
        return Settings(
            1, {"model": name, "version": model_version(name), "axes": axes, "packs": packs}
        )

    def select_assumptions(self, model: str, dataset: str) -> Settings:
        return self.select_synthetic(FOLDER, model, dataset)

    def score_synthetic(self, study: str) -> Settings:
        return Settings(2, {"runs": self._plan(study).runs})

    def score_replicates(self) -> Settings:
        return Settings(2, {"runs": self._plan("synthetic").replicates})

    def score_assumptions(self) -> Settings:
        return Settings(1, {"runs": self._tests.runs})

    def bootstrap_synthetic(self, study: str) -> Settings:
        plan = self._plan(study)
        return Settings(1, {"runs": plan.runs, "bootstrap": plan.settings.bootstrap.model_dump()})

    def pair_synthetic(self, study: str) -> Settings:
        return Settings(1, {"level": self._plan(study).settings.bootstrap.level})

    def pick_examples(self) -> Settings:
        return Settings(1, self.usual_delta()[0])

    def score_handcrafted(self, r: str) -> Settings:
        study = self._plan("synthetic").settings
        data, deltas = study.data.model_dump() | {"r": int(r)}, sorted(study.handcrafted.delta)
        return Settings(1, {"data": data, "deltas": deltas, "n_test": study.n_test})

    def gather_handcrafted(self) -> Settings:
        return Settings(1, {"blocks": self.handcrafted_blocks()})

    # What their lists of inputs range over

    def packs(self, model: str, dataset: str, study: str = FOLDER) -> list[Row]:
        self._training(study, model, dataset)  # refuses what the config lacks
        return [{"cells": name} for name in self._fits(study).packs(model, dataset)]

    def delta_of(self, study: str, dataset: str) -> list[Row]:
        return [{"delta": number(self._dataset(study, dataset).delta)}]

    def usual_delta(self) -> list[Row]:
        return [{"delta": number(self._plan("synthetic").settings.size_sweep.delta)}]

    def runs(self, study: str) -> list[Row]:
        return list(map(predictions_of, self._plan(study).runs))

    def replicates(self) -> list[Row]:
        return list(map(predictions_of, self._plan("synthetic").replicates))

    def assumption_runs(self) -> list[Row]:
        models, datasets = self._tests.settings.models, self._tests.datasets
        return [{"model": encode(model), "dataset": name} for model in models for name in datasets]

    def handcrafted_blocks(self) -> list[Row]:
        return [{"r": r} for r in self._plan("synthetic").handcrafted_blocks]

    # What they ask a cluster for

    def generating(self, study: str, dataset: str = "") -> Estimate:
        """Without a data set, of the test bags."""
        settings = self._plan(study).settings
        n = self._dataset(study, dataset).n if dataset else settings.n_test
        return resources.generating(settings.data, n)

    def generating_for_tests(self) -> Estimate:
        return resources.generating(_AS_LARGE, max(self._tests.n, self._tests.settings.n_test))

    def fitting(self, study: str, model: str, dataset: str, cells: str) -> Estimate:
        plan = self._fits(study)
        data = _AS_LARGE if study == FOLDER else self._plan(study).settings.data
        training, n = self._training(study, model, dataset), self._dataset(study, dataset).n
        size = data, n, len(plan.packs(model, dataset)[cells])
        gpu = self._devices.has_gpu(model)
        return resources.synthetic_fit(training.spec.name, *size, training.protocol, gpu)

    @property
    def _tests(self) -> AssumptionPlan:
        if self.assumptions is None:
            raise InputError(
                "this config has no tests of the MIL assumption. Add `assumptions: {}` to `gap`."
            )
        return self.assumptions

    def _plan(self, study: str) -> SyntheticPlan:
        return planned(self.all_studies, study, "study")

    def _fits(self, study: str) -> FitPlan:
        return self._tests if study == FOLDER else self._plan(study)

    def _training(self, study: str, model: str, dataset: str) -> Training[Sgd]:
        return planned(planned(self._fits(study).training, dataset, "data set"), model, "model")

    def _dataset(self, study: str, dataset: str) -> Any:
        if study == FOLDER:
            return planned(self._tests.datasets, dataset, "data set")
        return planned(self._plan(study).all_datasets, dataset, "data set")
