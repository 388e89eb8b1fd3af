"""The ungated attention of Ilse et al., for a stack of cells."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.models.interface import Output
from bagbench.models.layers import Linear

_CACHED_VALUES = 2**18  # hidden activations that a CPU works on at a time


class Attention(nn.Module):
    """Scores each instance as uᵀ tanh(U h), with biases."""

    def __init__(self, width: int, hidden: int, cells: int, linear: type[Linear] = Linear) -> None:
        super().__init__()
        self.hidden = linear(width, hidden, cells)
        self.out = linear(hidden, 1, cells)

    def _as_sigmoids(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The weights of the same network with σ for tanh, as tanh z = 2σ(2z) − 1.

        On a CPU, σ takes under a third of the time of tanh.
        """
        u = self.out.matrix().squeeze(1)  # (C, H)
        return 2 * self.hidden.matrix(), 2 * self.hidden.bias, 2 * u, self.out.bias.T - u.sum(1)

    def of_features(
        self, features: Tensor, mix: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """(T, M) to (T, C). `mix` averages instances, which commutes with the first layer."""
        w, b, u, offset = self._as_sigmoids()
        hidden = F.linear(features, w.flatten(0, 1), b.flatten()).unflatten(1, b.shape)  # (T, C, H)
        return ((hidden if mix is None else mix(hidden)).sigmoid() * u).sum(2) + offset

    def of_logits(self, logits: Tensor) -> Tensor:
        """(T, C) to (T, C), where each cell reads its own logit."""
        w, b, u, offset = self._as_sigmoids()
        scores: Tensor = _ScalarNetwork.apply(logits.T, w.squeeze(2), b, u)
        return scores.T + offset


def attend(batch: Batch, scores: Tensor, logits: Tensor) -> Output:
    """Average (T, C) instance logits under the softmax of their scores within each bag.

    The weights sum to 1, so this is also the linear classifier's logit of the averaged features.
    """
    weights = batch.pad(scores, -torch.inf).softmax(1)  # (B, L, C)
    return Output((weights * batch.pad(logits)).sum(1), batch.unpad(weights))


class _ScalarNetwork(torch.autograd.Function):
    """Σₕ uₕ σ(wₕ x + bₕ) for x of (C, T) and w, b, u of (C, H).

    Autograd would make several passes over (C, T, H) arrays, and be bound by memory. Here a block
    of cells stays in the cache, and every sum is a matrix product.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, b: Tensor, u: Tensor) -> Tensor:
        inputs = torch.stack([x, torch.ones_like(x)], 1)  # (C, 2, T)
        layer = torch.stack([w, b], 2)  # (C, H, 2)
        ctx.save_for_backward(inputs, layer, u)
        blocks = _blocks(inputs, layer, u[:, None])
        return torch.cat([u @ (layer @ x).sigmoid_() for x, layer, u in blocks]).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        inputs, layer, u = ctx.saved_tensors
        weighted = grad[:, None] * inputs  # (C, 2, T): g·x and g
        parts = []
        for x, wb, gx, uw in _blocks(inputs, layer, weighted, (u * layer[..., 0])[:, None]):
            hidden = (wb @ x).sigmoid_()  # (c, H, T); cheaper to compute again than to keep
            d_u = gx[:, 1:] @ hidden.mT
            slope = hidden.addcmul_(hidden, hidden, value=-1)
            parts.append((uw @ slope, gx @ slope.mT, d_u))
        d_x, d_layer, d_u = map(torch.cat, zip(*parts, strict=True))
        return grad * d_x[:, 0], u * d_layer[:, 0], u * d_layer[:, 1], d_u[:, 0]


def _blocks(inputs: Tensor, layer: Tensor, *others: Tensor) -> list[tuple[Tensor, ...]]:
    values = inputs.shape[2] * layer.shape[1]
    cells = len(inputs) if inputs.is_cuda else max(1, _CACHED_VALUES // values)
    return list(zip(*(tensor.split(cells) for tensor in (inputs, layer, *others)), strict=True))
