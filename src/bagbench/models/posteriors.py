"""Linear layers whose weights are uncertain: the three posteriors of Cui et al., section 3.1.

A layer maps (T, S, in) to (T, S, out) for S draws of its weights. An input of (T, 1, in) serves
every draw.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MEMBERS = 4  # of a BatchEnsemble
_TEMPERATURE = 0.1  # of concrete dropout
_TINY = 1e-12


@dataclass(frozen=True)
class Draws:
    """S draws at once, from `generator` or else from torch's global one."""

    count: int
    generator: torch.Generator | None = None

    def normal(self, like: Tensor) -> Tensor:
        return self._empty(like).normal_(generator=self.generator)

    def uniform(self, like: Tensor) -> Tensor:
        return self._empty(like).uniform_(generator=self.generator)

    def _empty(self, like: Tensor) -> Tensor:
        return like.new_empty(len(like), self.count, *like.shape[2:])


class UncertainLinear(nn.Module):
    training_draws = 1

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def kl(self) -> Tensor:
        """KL[q(weights) ‖ p(weights)] of eq. 5."""
        return self.linear.weight.new_zeros(())


class GaussianLinear(UncertainLinear):
    """Each weight is multiplied by N(1, α), sampled on the activations (Kingma et al., 2015)."""

    def __init__(self, inputs: int, outputs: int, log_alpha: float) -> None:
        super().__init__(inputs, outputs)
        self.log_alpha = nn.Parameter(torch.full((outputs, inputs), log_alpha))

    def forward(self, x: Tensor, draws: Draws) -> Tensor:
        variance = F.linear(x.square(), self.log_alpha.exp() * self.linear.weight.square())
        return torch.addcmul(self.linear(x), (variance + _TINY).sqrt(), draws.normal(variance))

    def kl(self) -> Tensor:
        """Against the log-uniform prior, by the approximation of Molchanov et al. (2017)."""
        bend = 0.63576 * torch.sigmoid(-1.87320 - 1.48695 * self.log_alpha)
        return (bend + F.softplus(-self.log_alpha) / 2).sum()


class ConcreteLinear(UncertainLinear):
    """Dropout on the inputs, relaxed so that its rate is learnt (Gal et al., 2017)."""

    def __init__(self, inputs: int, outputs: int, rate: float = 0.1) -> None:
        super().__init__(inputs, outputs)
        self.rate_logit = nn.Parameter(torch.tensor(math.log(rate / (1 - rate))))

    def forward(self, x: Tensor, draws: Draws) -> Tensor:
        noise = draws.uniform(x).logit(eps=1e-7)
        kept = torch.sigmoid(-(self.rate_logit + noise) / _TEMPERATURE)
        return F.linear(x * kept / torch.sigmoid(-self.rate_logit), *self.linear.parameters())

    def kl(self) -> Tensor:
        """Against a standard normal prior, up to a constant."""
        rate = self.rate_logit.sigmoid()
        size = self.linear.weight.square().sum() / (2 * (1 - rate))
        return size - self.linear.in_features * binary_entropy(rate)


class EnsembleLinear(UncertainLinear):
    """BatchEnsemble (Wen et al., 2020): a member scales the shared weights by a rank-one matrix.

    The draws go through the members in turn. The posterior is empirical, so it has no KL term.
    """

    training_draws = MEMBERS

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.before = nn.Parameter(1 + torch.randn(MEMBERS, inputs) / 2)
        self.after = nn.Parameter(1 + torch.randn(MEMBERS, outputs) / 2)

    def forward(self, x: Tensor, draws: Draws) -> Tensor:
        member = torch.arange(draws.count, device=x.device) % MEMBERS
        shared = F.linear(x * self.before[member], self.linear.weight)
        return shared * self.after[member] + self.linear.bias


def uncertain_linear(
    posterior: str, inputs: int, outputs: int, log_alpha: float
) -> UncertainLinear:
    if posterior == "gaussian":
        return GaussianLinear(inputs, outputs, log_alpha)
    if posterior == "concrete":
        return ConcreteLinear(inputs, outputs)
    return EnsembleLinear(inputs, outputs)


def binary_entropy(probability: Tensor) -> Tensor:
    """In nats."""
    entropy: Tensor = torch.special.entr(probability) + torch.special.entr(1 - probability)
    return entropy
