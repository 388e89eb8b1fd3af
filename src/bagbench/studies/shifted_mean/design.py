"""The design of a synthetic study: its data sets, and each model's packs of grid cells."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bagbench.config.models import Training
from bagbench.config.registry import ModelSpec, entry, label_of
from bagbench.config.root import Config
from bagbench.config.synthetic import Comparison, Grid, Point, Sgd, ShiftedMean, Synthetic
from bagbench.io.names import Cell, encode, in_packs, number, pack_name
from bagbench.report.words import listed

SMOKE_STEPS = 1000  # the fewest steps that any published fit took
FAR = 0.02  # from a published AUROC, for a point to be listed
_PUBLISHED_CELLS = Grid().cells()


@dataclass(frozen=True, order=True)
class Dataset:
    n: int
    delta: float
    seed: int

    @property
    def name(self) -> str:
        return f"n{self.n}_delta{number(self.delta)}_seed{self.seed}"


def predictions_of(run: Mapping[str, Any]) -> dict[str, str]:
    """The names in the path of a run's predictions. Bayes has one file for each shift."""
    if run["model"] == "bayes":
        return {"model": "bayes", "dataset": f"delta{number(run['delta'])}"}
    dataset = Dataset(run["n"], run["delta"], run["seed"])
    return {"model": encode(run["model"]), "dataset": dataset.name}


def budget(training: Training[Sgd], n: int) -> dict[str, Any]:
    """How a model's fits on `n` bags compare with the published protocol."""
    spec, sgd, cells = training.spec, training.protocol, training.cells
    if entry(spec.name).fits_itself:
        return {"budget": "full"}
    steps, published = sgd.total_steps(n), Sgd()
    if steps < SMOKE_STEPS:
        kind = "smoke"
    elif (
        sgd.model_copy(update={"epochs": published.epochs, "steps": None}) != published
        or spec != ModelSpec(spec.name).resolved()
        or steps > published.total_steps(n)
        or any(cell not in _PUBLISHED_CELLS for cell in cells)
    ):
        kind = "modified"
    else:
        whole = steps == published.total_steps(n) and cells == _PUBLISHED_CELLS
        kind = "full" if whole else "reduced"
    return {"budget": kind, "steps": steps, "cells": len(cells)}


@dataclass(frozen=True)
class FitPlan(ABC):
    """How each model of a comparison is trained, and in which jobs."""

    settings: Comparison
    cells_per_job: int

    @property
    @abstractmethod
    def points(self) -> Mapping[str, Point | None]:
        """Where each data set lies on the sweeps, by its name."""

    @cached_property
    def training(self) -> dict[str, dict[str, Training[Sgd]]]:
        """By the data set's name, and then by the model's as it is encoded in paths."""
        study = self.settings
        return {
            dataset: {encode(model): study.training(model, point) for model in study.models}
            for dataset, point in self.points.items()
        }

    def packs(self, model: str, dataset: str) -> dict[str, list[Cell]]:
        """The grid cells of each of the model's jobs, by the job's name."""
        training = self.training[dataset][model]
        cells, size = training.cells, self.cells_per_job if entry(training.spec.name).stacks else 1
        return {pack_name(pack): pack for pack in in_packs(cells, size)}


@dataclass(frozen=True)
class SyntheticPlan(FitPlan):
    settings: Synthetic

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """By name. A point on both sweeps is there once."""
        points, seeds = self.settings.points(), self.settings.seeds
        found = sorted(Dataset(*point, seed) for point in points for seed in seeds)
        return {dataset.name: dataset for dataset in found}

    @cached_property
    def all_datasets(self) -> dict[str, Dataset]:
        """`datasets`, and those of the replicates."""
        further = (Dataset(*run[1:]) for run in self.settings.replicated())
        return self.datasets | {dataset.name: dataset for dataset in further}

    @property
    def points(self) -> dict[str, Point]:
        return {name: (data.n, data.delta) for name, data in self.all_datasets.items()}

    @cached_property
    def longer_blocks(self) -> dict[str, "SyntheticPlan"]:
        """The studies of smAP with other R, by their folders. They go with its curve in Fig. 1."""
        study = self.settings
        wanted = study.longer_blocks if "smap_pred" in study.models and study.size_sweep.n else []
        return {
            f"blocks/r{block.r}_delta{number(block.delta)}": SyntheticPlan(
                study.with_block(block), self.cells_per_job
            )
            for block in wanted
        }

    @cached_property
    def deltas(self) -> dict[str, float]:
        """The shifts that need a test set, by name. Fig. 2 always needs the size sweep's."""
        used = {self.settings.size_sweep.delta, *(d.delta for d in self.datasets.values())}
        return {number(delta): delta for delta in sorted(used)}

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        """What is known of each row of `scores.csv` before any job has run."""
        return [
            self._run(model, data)
            for model in ["bayes", *self.settings.models]
            for data in self.datasets.values()
            if model == "bayes" or self.settings.trains_at(model, (data.n, data.delta))
        ]

    @cached_property
    def replicates(self) -> list[dict[str, Any]]:
        """The same for `replicates.csv`. None of them is among `runs`."""
        return [self._run(run[0], Dataset(*run[1:])) for run in self.settings.replicated()]

    def _run(self, model: str, data: Dataset) -> dict[str, Any]:
        known = {"model": model, "n": data.n, "delta": data.delta, "seed": data.seed}
        if model == "bayes":
            return known
        return known | budget(self.training[data.name][encode(model)], data.n)

    @property
    def handcrafted_blocks(self) -> list[int]:
        return sorted(self.settings.handcrafted.r) if self.settings.handcrafted.delta else []

    @property
    def other_data(self) -> dict[str, Any]:
        """The data settings that are not the paper's."""
        ours = {**self.settings.data.model_dump(), "n_test": self.settings.n_test}
        theirs = {**ShiftedMean().model_dump(), "n_test": Synthetic.model_fields["n_test"].default}
        return {key: value for key, value in ours.items() if value != theirs.get(key)}


def plan_studies(config: Config) -> dict[str, SyntheticPlan]:
    """The synthetic study, and each generator of the gap benchmark, by their folders."""
    studies = {"synthetic": config.synthetic} if config.synthetic else {}
    if gap := config.gap:
        studies |= {f"gap/{generator.name}": gap.study(generator) for generator in gap.generators}
    return {name: SyntheticPlan(study, config.fit.cells_per_job) for name, study in studies.items()}


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key} = {value if isinstance(value, str) else number(value)}"
        for key, value in settings.items()
    )


def in_words(models: Iterable[str]) -> str:
    """Each model's label once, as a sentence lists them."""
    return listed([label_of(model) for model in dict.fromkeys(models)])
