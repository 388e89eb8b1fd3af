"""The distribution of unshifted instances along one direction."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_DOFS = (2.5, 3.0, 4.0, 6.0, 10.0)
_TAIL_COST = 6.0  # nats by which Student's t must beat the Gaussian
_SAMPLE = 50_000  # instances that are enough to tell tails by


@dataclass(frozen=True)
class Noise:
    location: float
    scale: float
    dof: float = math.inf  # of Student's t

    @classmethod
    def gaussian(cls, values: Tensor, weights: Tensor) -> Self:
        """The weighted fit. The values have variance near 1, which gives the floor its unit."""
        location = weights @ values / weights.sum()
        variance = weights @ (values - location).square() / weights.sum()
        return cls(float(location), max(float(variance.sqrt()), 1e-3))

    def or_heavier(self, values: Tensor, weights: Tensor) -> "Noise":
        """This Gaussian, or the best t if the values call for one."""
        stride = len(values) // _SAMPLE + 1
        values, weights = values[::stride], weights[::stride]
        dofs = values.new_tensor(_DOFS)[:, None]
        location = torch.full_like(dofs, self.location)
        variance = torch.full_like(dofs, self.scale**2)
        for _ in range(12):  # EM, in Kent, Tyler and Vardi's faster form
            squares = (values - location).square()
            trust = weights / (dofs + squares / variance)
            trust /= trust.sum(1, keepdim=True)
            location = (trust * values).sum(1, keepdim=True)
            variance = (trust * squares).sum(1, keepdim=True).clamp(min=1e-6)
        heavy = torch.distributions.StudentT(dofs, location, variance.sqrt(), validate_args=False)
        light = torch.distributions.Normal(self.location, self.scale, validate_args=False)
        gains = (heavy.log_prob(values) - light.log_prob(values)) @ weights
        best = int(gains.argmax())
        if not gains[best] > _TAIL_COST:
            return self
        return Noise(float(location[best]), float(variance[best].sqrt()), _DOFS[best])

    def evidence(self, values: Tensor, shifts: Tensor) -> Tensor:
        """(T, D) the log density ratio of each value under each shift, in units of `scale`."""
        z = ((values - self.location) / self.scale)[:, None]
        if math.isinf(self.dof):
            return shifts * (z - shifts / 2)
        ratio = (self.dof + z.square()) / (self.dof + (z - shifts).square())
        return (self.dof + 1) / 2 * ratio.log()
