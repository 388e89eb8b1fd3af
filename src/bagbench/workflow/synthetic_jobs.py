"""The jobs of the synthetic study and of the gap benchmark.

Each generator of the benchmark is a synthetic study in a folder of its own, so both go through the
same stages. The wildcard `study` is that folder: `synthetic` or `gap/<generator>`. The tests of the
MIL assumption have no Bayes estimator, so they share the stage that fits and no other.
"""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bagbench.config.gap import ASSUMPTION_TESTS, ASSUMPTION_WIDTH
from bagbench.config.root import Config
from bagbench.config.synthetic import ShiftedMean
from bagbench.io.errors import InputError
from bagbench.io.names import number
from bagbench.studies.gap.assumption_design import FOLDER, AssumptionPlan
from bagbench.studies.shifted_mean.design import Dataset, FitPlan, SyntheticPlan, plan_studies
from bagbench.workflow import adoption, resources
from bagbench.workflow.jobs import ANYWHERE, BY_OWN_RULE, LOCALLY, SIZED, Needs, planned, stage
from bagbench.workflow.versions import model_version

_DATA, _FIT = "{study}/bags/{dataset}", "{study}/fits/{model}/{dataset}/{cells}"
_SHIFTED = {"dataset": r"n\d[^/]+"}
_TESTED = {"dataset": f"(?:{'|'.join(ASSUMPTION_TESTS)})_[^/]+", "part": "train|val|test"}
_AS_LARGE = ShiftedMean(m=ASSUMPTION_WIDTH, s_high=50)  # as the tests' bags, for estimates


class SyntheticJobs:
    def __init__(self, settings: Config, root: str) -> None:
        self.studies, self._root = plan_studies(settings), root
        self.assumptions = AssumptionPlan.of(settings)
        self._gpu = settings.fit.device != "cpu"

    @stage(
        1,
        SIZED,
        "{study}/{dataset}",
        lambda _: _SHIFTED,
        train=f"{_DATA}/train.parquet",
        val=f"{_DATA}/val.parquet",
    )
    def generate_bags(self, study: str, dataset: str) -> Needs:
        data, point = self._plan(study).settings.data, self._dataset(study, dataset)
        return Needs(
            params={"data": data.model_dump(), "dataset": vars(point)},
            estimate=partial(resources.generating, data, point.n),
            adopts=self._as_before(study),
        )

    @stage(1, SIZED, "{study}/delta{delta}", bags="{study}/bags/test/delta{delta}.parquet")
    def generate_test_bags(self, study: str, delta: str) -> Needs:
        plan = self._plan(study)
        data, n = plan.settings.data, plan.settings.n_test
        return Needs(
            params={
                "data": data.model_dump(),
                "n": n,
                "delta": planned(plan.deltas, delta, "delta"),
            },
            estimate=partial(resources.generating, data, n),
            adopts=self._as_before(study),
        )

    @stage(
        1,
        SIZED,
        "{study}/delta{delta}",
        predictions="{study}/predictions/bayes/delta{delta}.parquet",
    )
    def predict_bayes(self, study: str, delta: str) -> Needs:
        bags = f"{study}/bags/test/delta{delta}.parquet"
        return Needs({"bags": bags}, estimate=partial(resources.reading, [Path(self._root, bags)]))

    @stage(
        1,
        BY_OWN_RULE,
        "{study}/{model}/{dataset}/{cells}",
        history=f"{_FIT}/history.parquet",
        weights=f"{_FIT}/weights.safetensors",
    )
    def fit_synthetic(self, study: str, model: str, dataset: str, cells: str) -> Needs:
        tests = self.assumptions if study == FOLDER else None
        plan = tests or self._plan(study)
        data = _AS_LARGE if tests else self._plan(study).settings.data
        point = (
            planned(tests.datasets, dataset, "data set") if tests else self._dataset(study, dataset)
        )
        training = planned(plan.training, model, "model")
        name, pack = training.spec.name, planned(plan.packs[model], cells, "pack")
        size = name, data, point.n, len(pack), training.protocol, self._gpu
        version = model_version(name)
        return Needs(
            {part: f"{study}/bags/{dataset}/{part}.parquet" for part in ("train", "val")},
            {
                "model": vars(training.spec),
                "version": version,
                "sgd": training.protocol.model_dump(),
                "cells": pack,
                "seed": point.seed,
            },
            estimate=partial(resources.synthetic_fit, *size),
            adopts=self._as_before(study) if version == 1 and not tests else None,
        )

    @stage(
        1,
        BY_OWN_RULE,
        "{study}/{model}/{dataset}",
        lambda _: _SHIFTED,
        weights="{study}/chosen/{model}/{dataset}.safetensors",
        predictions="{study}/predictions/{model}/{dataset}.parquet",
    )
    def select_synthetic(self, study: str, model: str, dataset: str) -> Needs:
        test = f"{study}/bags/test/delta{number(self._dataset(study, dataset).delta)}.parquet"
        return self._selecting(self._plan(study), study, model, dataset, test=test)

    @stage(
        2,
        ANYWHERE,
        "{study}",
        scores="{study}/scores.csv",
        summary="{study}/summary.csv",
        localisation="{study}/localisation.csv",
        maps="{study}/example_maps.csv",
    )
    def score_synthetic(self, study: str) -> Needs:
        runs = self._plan(study).runs
        return Needs(self._predictions(study, runs), {"runs": runs})

    @stage(2, ANYWHERE, scores="synthetic/replicates.csv")
    def score_replicates(self) -> Needs:
        runs = self._plan("synthetic").replicates
        return Needs(self._predictions("synthetic", runs), {"runs": runs})

    @stage(
        1, ANYWHERE, "{study}", differences="{study}/differences.csv", draws="{study}/draws.parquet"
    )
    def bootstrap_synthetic(self, study: str) -> Needs:
        plan = self._plan(study)
        params = {"runs": plan.runs, "bootstrap": plan.settings.bootstrap.model_dump()}
        return Needs(self._predictions(study, plan.runs), params)

    @stage(1, ANYWHERE, examples="synthetic/examples.csv")
    def pick_examples(self) -> Needs:
        delta = self._plan("synthetic").settings.size_sweep.delta
        return Needs({"bags": f"synthetic/bags/test/delta{number(delta)}.parquet"})

    @stage(1, BY_OWN_RULE, "r{r}", scores="synthetic/handcrafted/r{r}.csv")
    def score_handcrafted(self, r: str) -> Needs:
        study = self._plan("synthetic").settings
        data, deltas = study.data.model_dump() | {"r": int(r)}, sorted(study.handcrafted.delta)
        return Needs(params={"data": data, "deltas": deltas, "n_test": study.n_test})

    @stage(1, LOCALLY, scores="synthetic/handcrafted.csv")
    def gather_handcrafted(self) -> Needs:
        blocks = self._plan("synthetic").handcrafted_blocks
        return Needs({"panels": [f"synthetic/handcrafted/r{r}.csv" for r in blocks]})

    @stage(
        1,
        SIZED,
        "{dataset}/{part}",
        lambda _: _TESTED,
        bags=FOLDER + "/bags/{dataset}/{part}.parquet",
    )
    def generate_assumption_bags(self, dataset: str, part: str) -> Needs:
        plan = self._tests()
        point = planned(plan.datasets, dataset, "data set")
        n = {"train": point.n, "val": point.n // 4, "test": plan.settings.n_test}[part]
        return Needs(
            params={"bags": vars(point) | {"part": part, "n": n}},
            estimate=partial(resources.generating, _AS_LARGE, n),
        )

    @stage(
        1,
        BY_OWN_RULE,
        "{model}/{dataset}",
        lambda _: _TESTED,
        weights=FOLDER + "/chosen/{model}/{dataset}.safetensors",
        predictions=FOLDER + "/predictions/{model}/{dataset}.parquet",
    )
    def select_assumptions(self, model: str, dataset: str) -> Needs:
        bags = {part: f"{FOLDER}/bags/{dataset}/{part}.parquet" for part in ("train", "test")}
        return self._selecting(self._tests(), FOLDER, model, dataset, **bags)

    @stage(1, ANYWHERE, aurocs=f"{FOLDER}/aurocs.csv")
    def score_assumptions(self) -> Needs:
        runs = self._tests().runs
        return Needs({"predictions": list(runs)}, {"runs": list(runs.values())})

    def _selecting(
        self,
        plan: FitPlan,
        study: str,
        model: str,
        dataset: str,
        **bags: str,
    ) -> Needs:
        training = planned(plan.training, model, "model")
        fits = [f"{study}/fits/{model}/{dataset}/{pack}" for pack in plan.packs[model]]
        name = training.spec.name
        return Needs(
            {
                "histories": [f"{fit}/history.parquet" for fit in fits],
                "weights": [f"{fit}/weights.safetensors" for fit in fits],
                **bags,
            },
            {"model": name, "version": model_version(name), "axes": list(training.cells[0])},
            estimate=partial(resources.reading, [Path(self._root, f) for f in bags.values()]),
        )

    def _tests(self) -> AssumptionPlan:
        if self.assumptions is None:
            raise InputError(
                "this config has no tests of the MIL assumption. Add `assumptions: {}` to `gap`."
            )
        return self.assumptions

    def _plan(self, study: str) -> SyntheticPlan:
        return planned(self.studies, study, "study")

    def _dataset(self, study: str, dataset: str) -> Dataset:
        return planned(self._plan(study).all_datasets, dataset, "data set")

    def _predictions(self, study: str, runs: list[dict[str, Any]]) -> dict[str, list[str]]:
        return {"predictions": [f"{study}/{file}" for file in SyntheticPlan.predictions(runs)]}

    def _as_before(self, study: str) -> Callable[[adoption.Record], bool]:
        """A file that the last finished run lists was made with that run's settings."""

        def adopts(record: adoption.Record) -> bool:
            studies, digests = self._finished
            if not record or study not in studies:
                return False
            then, now = (
                plan.settings.model_dump(exclude=_CHOICES)
                for plan in (studies[study], self._plan(study))
            )
            return then == now and record["outputs"].items() <= digests.items()

        return adopts

    @cached_property
    def _finished(self) -> tuple[dict[str, SyntheticPlan], dict[str, str]]:
        settings, digests = adoption.last_finished(self._root)
        return plan_studies(settings) if settings else {}, dict(digests)


# These say which jobs there are, and a job's path says the rest.
_CHOICES = {
    *("seeds", "models", "grid", "size_sweep", "delta_sweep"),
    *("handcrafted", "bootstrap", "replicates"),
}
