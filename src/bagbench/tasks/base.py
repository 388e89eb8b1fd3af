"""A kind of label, from a table's cells to the loss and the statistics.

Labels are as the user knows them, and targets as a network is trained on them. Outputs are (B,), or
(B, K) for more than two classes. The defaults here suit a label that is a number.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

Array = NDArray[Any]
CLASS_MAP = "class_"  # before a class's name, in the name of its map over the patches
Linear = tuple[Array, Array]  # (outputs, M) weights, and (outputs,) biases
Point = str | Mapping[Any, float]  # the config's `operating_point`


@dataclass(frozen=True)
class Metric:
    label: str  # in the paper's tables and figures
    function: Callable[..., Any]
    lower_is_better: bool | None = False  # None if the best value is at neither end
    limits: tuple[float, float] = (0, 1)
    chance: float | None = None  # for a metric of ranks, what random outputs get
    of_ranks: bool = False  # whether it is one of ranks whose `chance` depends on the prevalence
    pooled: bool = False  # whether it is of all folds' test bags together, and no mean of folds
    bias: Callable[[Array, Array], float] | None = None  # its upward bias in a small sample
    undefined: str = "a class has no test bag"  # why it can lack a value
    among: Callable[[Array, Array], Array] | None = None  # from labels and calls, its denominator

    @property
    def heading(self) -> str:
        return self.label + {True: " ↓", False: " ↑", None: ""}[self.lower_is_better]

    @property
    def name(self) -> str:
        """In a report on any cohort, where no reader knows the paper's abbreviations."""
        return {"S-Acc.": "Accuracy", "S-AUC": "AUROC"}.get(self.label, self.label.split("S-")[-1])


class LabelCell(NamedTuple):
    """The text of one slide's label in a table."""

    row: int
    label: str  # for survival, the status
    times: tuple[str, ...] = ()  # of which the first that is filled in counts

    @property
    def time(self) -> str:
        return next(filter(None, self.times), "")


@dataclass(frozen=True)
class LabelSpec:
    """How a table's labels are to be read."""

    table: str
    columns: Mapping[str, str] = field(default_factory=dict)  # the header of each role that it has
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    stated: bool = False  # whether the config names the task


@dataclass(frozen=True)
class ParsedLabels:
    task: "Task"
    labels: Mapping[str, float]  # by slide, for those that have one
    times: Mapping[str, float] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)  # why a slide with some text has none
    remarks: Sequence[str] = ()  # how the labels were read, for the user to check


@dataclass(frozen=True)
class Task(ABC):
    kind: ClassVar[str]  # its name in a config
    primary: ClassVar[str]  # the metric that ranks models
    linear_name: ClassVar[str]  # of the linear floor
    objective: ClassVar[str]  # in words, for a report's methods
    loss_name: ClassVar[str]  # what `validation_loss` is, in words
    error_name: ClassVar[str]  # what `errors` gives as a bag's `error`
    figures: ClassVar[tuple[str, ...]]  # of a report
    tables: ClassVar[tuple[str, ...]] = ()  # of a report, likewise
    roles: ClassVar[tuple[tuple[str, ...], ...]] = (("label",),)  # it needs one column of each
    columns: ClassVar[Mapping[str, str]] = {"label": "float64"}  # of a label, in our own tables
    has_negatives: ClassVar[bool] = False  # whether label 0 means that a bag has no lesion
    has_classes: ClassVar[bool] = False  # whether a label picks one of `names` to predict

    names: tuple[str, ...] = ()  # of the labels 0, 1, ...

    @classmethod
    @abstractmethod
    def read(
        cls, slides: Mapping[str, LabelCell], spec: LabelSpec, problems: list[str]
    ) -> ParsedLabels:
        """The task and the labels, from a table's cells. Every fault joins `problems`."""

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "Task":
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        return cls(**values)

    def recoded(self, labels: Sequence[Any], other: "Task") -> list[Any] | None:
        """These labels in the other task's terms, or None if that asks something else."""
        return list(labels) if other.kind == self.kind else None

    @classmethod
    def of(cls, labels: Array) -> "Task":
        """The task for labels that are given as an array."""
        return cls()

    def unmet(self, labels: Array) -> str:
        """The requirement that these labels fail, in words, or "" if they suit the task."""
        return "" if labels.ndim == 1 and varied(labels) else "finite labels that differ, one each"

    def stored(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    # Splitting

    @property
    def required(self) -> Sequence[int]:
        """The labels of which every part of a split needs a bag."""
        return ()

    def strata(self, labels: Mapping[str, Collection[float]]) -> list[list[str]]:
        """The strata of a split. A group belongs to that of the rarest label it holds."""
        values = reversed(range(len(self.names)))
        holders = ({group for group, held in labels.items() if value in held} for value in values)
        strata, taken = [], set[str]()
        for groups in sorted(holders, key=len):
            strata.append(sorted(groups - taken))
            taken |= groups
        return strata

    # Training

    @property
    def outputs(self) -> int:
        """A model's outputs for a bag."""
        return 1

    def labels(self, table: "pd.DataFrame") -> Array:
        return table["label"].to_numpy(float)

    def fitted(self, labels: Array) -> Self:
        """With whatever `targets` and `in_label_units` must know of the training labels."""
        return self

    def targets(self, labels: Array) -> Array:
        return labels

    def in_label_units(self, outputs: Array) -> Array:
        """A network's outputs in the labels' own units."""
        return outputs

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        """What training minimises, beside a model's own terms. Leading axes broadcast."""

    def average(self, outputs: "Tensor") -> "Tensor":
        """One answer from the draws along axis 1."""
        return outputs.mean(dim=1)

    def balance(self, labels: Array) -> Array | None:
        """The chance to draw each bag with, if training can be balanced."""
        return None

    @abstractmethod
    def linear_fits(self, features: Array, labels: Array, c: float | None) -> list[Linear]:
        """Penalised linear models of standardised features, for validation to choose among."""

    # Scoring

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]:
        """By their columns in `scores.csv`. Each function takes labels, outputs and `times`."""

    @abstractmethod
    def validation_loss(self, labels: Array, outputs: Array) -> float:
        """The loss by which validation chooses an epoch and a cell."""

    @property
    def clinical_metrics(self) -> Mapping[str, Metric]:
        """Those that a cohort's test bags get besides. One with `among` judges `at_threshold`."""
        return {}

    @property
    def all_metrics(self) -> Mapping[str, Metric]:
        return {**self.metrics, **self.clinical_metrics}

    def metrics_of(self, table: "pd.DataFrame") -> Mapping[str, Metric]:
        """All that these predictions allow. Weights alone bring no threshold."""
        metrics = self.all_metrics.items()
        return {name: m for name, m in metrics if "at_threshold" in table or not m.among}

    def threshold(self, validation: "pd.DataFrame", point: Point) -> float | None:
        """What divides the answers in two, from a table of predictions, if this task has that."""
        return None

    def decided(self, table: "pd.DataFrame", threshold: float | None) -> "pd.DataFrame":
        """The predictions with their `threshold`, and the side of it as `at_threshold`."""
        return table

    def judged(self, metric: Metric, table: "pd.DataFrame") -> tuple[Array, Array, Array]:
        """The predictions' labels, what the metric judges of them, and the bags that count."""
        labels = self.labels(table)
        if metric.among is None:
            return labels, self.outputs_in(table), np.ones(len(table), dtype=bool)
        calls = (table["at_threshold"] == self.names[-1]).to_numpy()
        return labels, calls, metric.among(labels, calls)

    def score(self, name: str, table: "pd.DataFrame") -> float:
        labels, outputs, counts = self.judged(metric := self.all_metrics[name], table)
        return float(metric.function(labels[counts], outputs[counts])) if counts.any() else np.nan

    def scarce(self, labels: Array) -> Array:
        """The bags whose number limits a ranking metric's precision, such as the events."""
        return np.ones(len(labels), dtype=bool)

    def measures(self, part: str, labels: Array, outputs: Array) -> dict[str, Array]:
        """A history's columns for the `train` or `val` part, from outputs of each cell."""
        functions = {
            "loss": self.validation_loss,
            self.primary: self.metrics[self.primary].function,
        }
        return {
            f"{part}_{name}": np.array(
                [function(labels, cell) if np.isfinite(cell).all() else np.nan for cell in outputs]
            )
            for name, function in functions.items()
        }

    @abstractmethod
    def answers(self, votes: Array) -> dict[str, Array]:
        """A prediction table's columns, from outputs whose last axis has the models that vote."""

    @abstractmethod
    def outputs_in(self, table: "pd.DataFrame") -> Array:
        """The outputs again, from those columns."""

    def spread(self, votes: Array) -> Array:
        """The standard deviation of each bag's answer among the models that vote."""
        return np.asarray(votes.std(axis=-1))

    def in_words(self, table: "pd.DataFrame") -> dict[str, Array]:
        """The columns that a prediction table has for people alone."""
        return {}

    @abstractmethod
    def errors(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """For each test bag of one run: the `truth` and the `answer` as text, and the `error`."""

    @abstractmethod
    def verdicts(self, table: "pd.DataFrame") -> list[str]:
        """Each row's answer in a few words."""

    def outcome(self, labels: Array) -> dict[str, str]:
        """What a table of the patients says of their labels, beside the number with each."""
        return {}

    def count(self, labels: Sequence[float]) -> str:
        """Some bags' labels, summed up in words."""
        return ", ".join(f"{labels.count(i)} {name}" for i, name in enumerate(self.names))


def varied(labels: Array) -> bool:
    """Whether they are finite numbers, and not all the same."""
    return labels.dtype.kind in "iuf" and bool(np.isfinite(labels).all() and np.ptp(labels) > 0)
