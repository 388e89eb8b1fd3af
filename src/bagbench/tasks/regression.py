"""Labels that are numbers. A network learns them standardised, so no unit needs its own rate."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Self

import numpy as np

from bagbench import metrics
from bagbench.tasks.base import Array, LabelCell, LabelSpec, Linear, Metric, ParsedLabels, Task
from bagbench.tasks.numbers import read_numbers

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

_STRATA, _PER_STRATUM = 5, 20  # at most so many, of at least so many groups


@dataclass(frozen=True)
class Regression(Task):
    kind, primary, linear_name = "regression", "spearman", "Ridge"
    objective = "the squared error of the label, standardised on the training part"
    loss_name, error_name = "the mean squared error", "the distance from the true value"
    figures = ("scatter",)

    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def read(
        cls, slides: Mapping[str, LabelCell], spec: LabelSpec, problems: list[str]
    ) -> ParsedLabels:
        column = f"{spec.table}, `{spec.columns.get('label', 'label')}`"
        cells = {slide: (cell.row, cell.label) for slide, cell in slides.items()}
        labels = read_numbers(cells, column, problems)
        if len(set(labels.values())) == 1:
            problems.append(f"{column}: every value is the same. Check `columns.label`.")
        return ParsedLabels(cls(), labels)

    def strata(self, labels: Mapping[str, Collection[float]]) -> list[list[str]]:
        """Equal shares of the groups, from the lowest labels to the highest."""
        ranked = sorted(labels, key=lambda group: (fmean(labels[group]), group))
        count = min(_STRATA, len(ranked) // _PER_STRATUM) or 1
        ends = [len(ranked) * index // count for index in range(count + 1)]
        return [ranked[ends[index] : ends[index + 1]] for index in range(count)]

    def fitted(self, labels: Array) -> Self:
        return replace(self, centre=float(labels.mean()), scale=float(labels.std()) or 1.0)

    def targets(self, labels: Array) -> Array:
        return (labels - self.centre) / self.scale

    def in_label_units(self, outputs: Array) -> Array:
        return np.asarray(outputs.astype(float) * self.scale + self.centre)

    def loss(self, outputs: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        from torch.nn.functional import mse_loss

        return mse_loss(outputs, targets.expand_as(outputs), reduction=reduction)

    def linear_fits(self, features: Array, labels: Array, c: float | None) -> list[Linear]:
        from sklearn.linear_model import Ridge

        penalties = np.logspace(-2, 6, 17) / (c or 1)
        fit = Ridge(penalties, solver="svd").fit(features, np.tile(labels, (len(penalties), 1)).T)
        return list(zip(fit.coef_[:, None], fit.intercept_[:, None], strict=True))

    @property
    def metrics(self) -> Mapping[str, Metric]:
        alike = "the test bags all have one label"
        return {
            "spearman": Metric(
                "Spearman’s ρ",
                metrics.spearman,
                False,
                (-1, 1),
                0,
                bias=metrics.spearman_bias,
                undefined=alike,
            ),
            "mae": Metric("Mean absolute error", metrics.mae, True, (0, np.inf)),
            "r2": Metric("R²", metrics.r2, False, (-np.inf, 1), pooled=True, undefined=alike),
        }

    def validation_loss(self, labels: Array, outputs: Array) -> float:
        return float(np.square(outputs - labels).mean())

    def answers(self, votes: Array) -> dict[str, Array]:
        return {"predicted": votes.mean(axis=1)}

    def outputs_in(self, table: "pd.DataFrame") -> Array:
        return table["predicted"].to_numpy(float)

    def errors(self, table: "pd.DataFrame") -> "pd.DataFrame":
        return table.assign(
            truth=table["label"].map("{:g}".format),
            answer=self.verdicts(table),
            error=(table["predicted"] - table["label"]).abs(),
        )

    def verdicts(self, table: "pd.DataFrame") -> list[str]:
        return [f"{value:.4g}" for value in table["predicted"]]

    def outcome(self, labels: Array) -> dict[str, str]:
        low, middle, high = np.quantile(labels, [0.25, 0.5, 0.75])
        return {"Label, median [quartiles]": f"{middle:.4g} [{low:.4g}, {high:.4g}]"}

    def count(self, labels: Sequence[float]) -> str:
        low, middle, high = np.quantile(labels, [0, 0.5, 1])
        return f"median {middle:g}, from {low:g} to {high:g}"
