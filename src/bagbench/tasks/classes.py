"""Labels that are classes. Two have one output, the log-odds of the second; more have a softmax."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bagbench import metrics
from bagbench.tasks.base import (
    Array,
    LabelCell,
    LabelSpec,
    Linear,
    Metric,
    ParsedLabels,
    Point,
    Task,
)
from bagbench.tasks.names import class_key, sort_into_classes
from bagbench.tasks.thresholds import choose_threshold

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor


@dataclass(frozen=True)
class Classes(Task):
    kind, primary, linear_name = "classes", "auroc", "Logistic"
    objective = loss_name = "the cross-entropy"
    error_name = "one minus the probability of the true class"
    figures = ("roc", "precision", "confusion", "calibration", "decision")
    tables = ("threshold",)
    columns: ClassVar[Mapping[str, str]] = {"label": "Int64"}
    has_classes = True

    @classmethod
    def read(
        cls, slides: Mapping[str, LabelCell], spec: LabelSpec, problems: list[str]
    ) -> ParsedLabels:
        places: dict[str, str] = {}
        for cell in sorted(cell for cell in slides.values() if cell.label):
            places.setdefault(cell.label, f"row {cell.row}")
        found = sort_into_classes(places, spec)
        labels = {s: found.index[c.label] for s, c in slides.items() if c.label in found.index}
        notes = {
            slide: f"'{cell.label}' is in neither class"
            for slide, cell in slides.items()
            if cell.label and slide not in labels
        }
        task = cls.restored({"names": found.names})
        return ParsedLabels(task, labels, {}, notes, remarks=found.remarks)

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "Classes":
        names = tuple(stored["names"])
        return TwoClasses(names) if len(names) == 2 else Classes(names)

    @classmethod
    def of(cls, labels: Array) -> "Classes":
        count = len(np.unique(labels))
        return Classes(tuple(map(str, range(count)))) if count > 2 else TWO_CLASSES

    def recoded(self, labels: Sequence[Any], other: Task) -> list[Any] | None:
        """Classes are matched by their names, of which `Tumor` and `tumour` are one."""
        for key in (str, class_key) if other.kind == self.kind else ():
            ours, theirs = [key(self.names[label]) for label in labels], list(map(key, other.names))
            if all(theirs.count(name) == 1 for name in ours):
                return list(map(theirs.index, ours))
        return None

    def unmet(self, labels: Array) -> str:
        if labels.ndim == 1 and set(labels.tolist()) == set(self.required):
            return ""
        return f"labels of {' and of '.join(map(str, self.required))}, and no others"

    @property
    def required(self) -> Sequence[int]:
        return range(len(self.names))

    @property
    def outputs(self) -> int:
        return len(self.names)

    def labels(self, table: "pd.DataFrame") -> Array:
        return table["label"].to_numpy(np.int8)

    def loss(self, outputs: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        from torch.nn.functional import cross_entropy

        classes = targets.long().expand(outputs.shape[:-1]).flatten()
        return cross_entropy(outputs.flatten(0, -2), classes, reduction=reduction)

    def average(self, outputs: "Tensor") -> "Tensor":
        return outputs.log_softmax(dim=-1).logsumexp(dim=1)

    def balance(self, labels: Array) -> Array:
        weights = 1 / np.bincount(labels)[labels]
        return np.asarray(weights / weights.sum())

    def linear_fits(self, features: Array, labels: Array, c: float | None) -> list[Linear]:
        from sklearn.linear_model import LogisticRegression

        fits = (
            LogisticRegression(C=strength, max_iter=10_000).fit(features, labels)
            for strength in ([c] if c else np.logspace(-4, 1, 11))
        )
        return [(fit.coef_, fit.intercept_) for fit in fits]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {
            "accuracy": Metric("Accuracy", metrics.accuracy),
            "balanced_accuracy": Metric("Balanced accuracy", metrics.balanced_accuracy),
            "auroc": Metric("Macro AUROC", metrics.macro_auroc, chance=0.5),
            "nll": Metric("NLL", metrics.cross_entropy, True, (0, np.inf)),
            **_calibration("ECE", largest_brier=2),
        }

    @property
    def clinical_metrics(self) -> Mapping[str, Metric]:
        return {"auprc": Metric("Macro AUPRC", metrics.auprc, of_ranks=True, pooled=True)}

    def scarce(self, labels: Array) -> Array:
        """Those of the rarest class. A tie goes to the class that occurs first."""
        return np.asarray(labels == labels[np.bincount(labels)[labels].argmin()])

    def validation_loss(self, labels: Array, outputs: Array) -> float:
        return float(self.metrics["nll"].function(labels, outputs))

    def answers(self, votes: Array) -> dict[str, Array]:
        from scipy.special import softmax

        return dict(zip(self._chances, softmax(votes, axis=1).mean(axis=2).T, strict=True))

    def outputs_in(self, table: "pd.DataFrame") -> Array:
        return np.asarray(np.log(self.probabilities(table).clip(1e-300)))

    def probabilities(self, table: "pd.DataFrame") -> Array:
        """(B, K), also for two classes."""
        return table[self._chances].to_numpy(float)

    def spread(self, votes: Array) -> Array:
        from scipy.special import softmax

        chances = softmax(votes, axis=1)
        return np.asarray(chances[np.arange(len(votes)), chances.mean(axis=2).argmax(1)].std(1))

    def in_words(self, table: "pd.DataFrame") -> dict[str, Array]:
        return {"predicted": np.array(self.names)[self.probabilities(table).argmax(axis=1)]}

    def errors(self, table: "pd.DataFrame") -> "pd.DataFrame":
        labels = self.labels(table)
        return table.assign(
            truth=np.array(self.names)[labels],
            answer=Classes.verdicts(self, table),
            error=1 - self.probabilities(table)[np.arange(len(table)), labels],
        )

    def verdicts(self, table: "pd.DataFrame") -> list[str]:
        return [f"P({self.names[p.argmax()]}) = {p.max():.3f}" for p in self.probabilities(table)]

    @property
    def _chances(self) -> list[str]:
        return [f"probability_{name}" for name in self.names]


@dataclass(frozen=True)
class TwoClasses(Classes):
    has_negatives = True

    @property
    def outputs(self) -> int:
        return 1

    def loss(self, outputs: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        targets = targets.expand_as(outputs)
        return binary_cross_entropy_with_logits(outputs, targets, reduction=reduction)

    def average(self, outputs: "Tensor") -> "Tensor":
        from torch.nn.functional import logsigmoid

        return logsigmoid(outputs).logsumexp(dim=1) - logsigmoid(-outputs).logsumexp(dim=1)

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {
            "accuracy": Metric("S-Acc.", metrics.accuracy),
            "auroc": Metric("S-AUC", metrics.auroc, chance=0.5),
            "nll": Metric("S-NLL", metrics.nll, True, (0, np.inf)),
            **_calibration("S-ECE", largest_brier=1),
            "ece_per_slide": Metric("S-ECE per slide", metrics.ece_per_slide, lower_is_better=True),
        }

    @property
    def clinical_metrics(self) -> Mapping[str, Metric]:
        def right(name: str, bags: str, among: Callable[[Array, Array], Array]) -> Metric:
            why = f"no test bag is {bags}"
            return Metric(name, metrics.accuracy, pooled=True, undefined=why, among=among)

        return {
            "sensitivity": right("Sensitivity", "positive", lambda labels, _: labels == 1),
            "specificity": right("Specificity", "negative", lambda labels, _: labels == 0),
            "ppv": right("PPV", "called positive", lambda _, calls: calls),
            "npv": right("NPV", "called negative", lambda _, calls: ~calls),
            "auprc": Metric("AUPRC", metrics.auprc, of_ranks=True, pooled=True),
        }

    def threshold(self, validation: "pd.DataFrame", point: Point) -> float:
        """In log-odds, since sure probabilities round to 1."""
        return choose_threshold(self.labels(validation) == 1, self.outputs_in(validation), point)

    def decided(self, table: "pd.DataFrame", threshold: float | None) -> "pd.DataFrame":
        calls = self.outputs_in(table) > np.float64(threshold)
        return table.assign(threshold=threshold, at_threshold=np.take(self.names, calls))

    def measures(self, part: str, labels: Array, outputs: Array) -> dict[str, Array]:
        """All cells in one call, since a synthetic fit has 32 and a thousand epochs."""
        return {
            f"{part}_loss": metrics.nll(labels, outputs),
            f"{part}_auroc": metrics.auroc(labels, outputs),
        }

    def answers(self, votes: Array) -> dict[str, Array]:
        from scipy.special import expit, log_expit, logsumexp

        pooled = logsumexp(log_expit(votes), axis=1) - logsumexp(log_expit(-votes), axis=1)
        logits = votes[:, 0] if votes.shape[1] == 1 else pooled
        return {"logit": logits, "probability": expit(votes).mean(axis=1)}

    def outputs_in(self, table: "pd.DataFrame") -> Array:
        return table["logit"].to_numpy(float)

    def probabilities(self, table: "pd.DataFrame") -> Array:
        second = table["probability"].to_numpy(float)
        return np.stack([1 - second, second], axis=1)

    def spread(self, votes: Array) -> Array:
        from scipy.special import expit

        return np.asarray(expit(votes).std(axis=1))

    def verdicts(self, table: "pd.DataFrame") -> list[str]:
        return [f"P({self.names[1]}) = {chance:.3f}" for chance in table["probability"]]


def _calibration(ece_label: str, largest_brier: float) -> dict[str, Metric]:
    pooled = partial(Metric, pooled=True)
    unbounded, parted = (-np.inf, np.inf), "the log-odds are all alike, or part the classes wholly"
    return {
        "ece": pooled(ece_label, metrics.ece, True, bias=metrics.ece_by_chance),
        "brier": pooled("Brier score", metrics.brier, True, (0, largest_brier)),
        "calibration_slope": pooled(
            "Calibration slope", metrics.calibration_slope, None, unbounded, undefined=parted
        ),
        "calibration_intercept": pooled(
            "Calibration intercept",
            metrics.calibration_intercept,
            None,
            unbounded,
            undefined="the log-odds are too large",
        ),
    }


TWO_CLASSES = TwoClasses(("negative", "positive"))
