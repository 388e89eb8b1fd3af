"""The loss by which experts are judged, and the weights that minimise it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bagbench.io.errors import InputError
from bagbench.tasks import Task
from bagbench.tasks.base import Array

_RIDGE = 0.02  # nats per squared unit of a slope, so that a perfect expert stays short of certainty


class Objective:
    """The task's own loss on some bags, in nats."""

    def __init__(self, task: Task, labels: Array, groups: Array | None = None) -> None:
        self._groups = groups
        patients = len(labels) if groups is None else len(np.unique(groups))
        self._ridge = _RIDGE * len(labels) / patients  # it weighs as much against each patient
        self._task, self._nats = task, 1.0
        self._targets = torch.tensor(task.targets(labels), dtype=torch.float64)
        level = torch.zeros(len(labels), task.outputs, dtype=torch.float64)
        self.base = _minimise(lambda _, bias: self(level + bias), 0, level[0])[1]  # (O,)
        with torch.enable_grad():
            outputs = (level + self.base).requires_grad_()
            (slopes,) = torch.autograd.grad(self(outputs), outputs, create_graph=True)
            (curvature,) = torch.autograd.grad(slopes[:, 0].sum(), outputs)
        self.residuals = -slopes.detach()  # (N, O) what the best constant leaves to explain
        if not self.residuals.abs().max() > 1e-9:
            raise InputError(
                "the labels give auto nothing to learn, as no bag's differs from another's, or no "
                "event comes before another bag's time. Add bags."
            )
        # The two are equal for a log-likelihood, and their ratio scales a squared error to one.
        self._nats = float(curvature[:, 0].sum() / self.residuals[:, 0].square().sum())
        self.standard_error = float(self._nats * curvature[:, 0].sum()) ** -0.5  # of a slope
        self.chance = float(self(level + self.base))

    def __call__(self, outputs: Tensor) -> Tensor:
        """Of (..., N, O) outputs, summed."""
        return self._nats * self._task.loss(outputs.squeeze(-1), self._targets, "sum")

    def apart(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """For (E, N, O) outputs, each expert's best slope alone, and the nats that it gains."""

        def scaled(slopes: Tensor, biases: Tensor) -> Tensor:
            return slopes[:, None, None] * outputs + biases[:, None]

        slopes, biases = _minimise(
            lambda s, b: self(scaled(s, b)) + _RIDGE * s.square().sum(),
            len(outputs),
            self.base.repeat(len(outputs), 1),
        )
        return slopes, self.chance - torch.stack([self(one) for one in scaled(slopes, biases)])

    def design_effect(self, terms: Tensor) -> float:
        """By what factor a patient's correlated bags inflate the variance of (N,) terms' sum."""
        if self._groups is None:
            return 1.0
        scores = (terms - terms.mean()).numpy()
        totals = np.bincount(np.unique(self._groups, return_inverse=True)[1], scores)
        return max(1.0, float(totals @ totals / (scores @ scores + 1e-300)))

    def jointly(self, outputs: Tensor) -> tuple[Tensor, Tensor, float]:
        """For (E, N, O) outputs, the weights and the bias of their best sum, and its gain."""

        def total(weights: Tensor, bias: Tensor) -> Tensor:
            return self(torch.einsum("e,eno->no", weights, outputs) + bias)

        weights, bias = _minimise(
            lambda w, b: total(w, b) + self._ridge * w.sum().square(), len(outputs), self.base
        )
        return weights, bias, self.chance - float(total(weights, bias))


def _minimise(
    loss: Callable[[Tensor, Tensor], Tensor], count: int, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """The `count` weights, none negative, and the bias with the lowest loss."""
    from scipy.optimize import minimize  # slow to import, and prediction does without it

    def parts(values: Tensor) -> tuple[Tensor, Tensor]:
        return values[:count], values[count:].view(bias.shape)

    @torch.enable_grad()
    def with_gradient(point: Array) -> tuple[float, Array]:
        values = torch.tensor(point, requires_grad=True)
        value = loss(*parts(values))
        return value.item(), torch.autograd.grad(value, values)[0].numpy()

    start = torch.cat([bias.new_zeros(count), bias.flatten()]).numpy()
    bounds = [(0, None)] * count + [(None, None)] * bias.numel()
    return parts(torch.from_numpy(minimize(with_gradient, start, jac=True, bounds=bounds).x))
