"""The ungated attention of Ilse et al., for a stack of cells."""

from collections.abc import Callable
from typing import Any

import torch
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

    def of_features(
        self, features: Tensor, mix: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """(T, M) to (T, C). `mix` averages instances, which commutes with the first layer."""
        hidden = self.hidden(features)  # (T, C, H)
        hidden = (hidden if mix is None else mix(hidden)).tanh()
        scores: Tensor = (hidden * self.out.matrix().squeeze(1)).sum(2) + self.out.bias.T
        return scores

    def of_logits(self, logits: Tensor) -> Tensor:
        """(T, C) to (T, C), where each cell reads its own logit."""
        weights = (self.hidden.matrix().squeeze(2), self.hidden.bias, self.out.matrix().squeeze(1))
        scores: Tensor = _ScalarNetwork.apply(logits.T, *weights)
        return scores.T + self.out.bias.T


def attend(batch: Batch, scores: Tensor, logits: Tensor) -> Output:
    """Average (T, C) instance logits under the softmax of their scores within each bag.

    The weights sum to 1, so this is also the linear classifier's logit of the averaged features.
    """
    weights = batch.pad(scores, -torch.inf).softmax(1)  # (B, L, C)
    return Output((weights * batch.pad(logits)).sum(1), batch.unpad(weights))


class _ScalarNetwork(torch.autograd.Function):
    """Σₕ uₕ tanh(wₕ x + bₕ) for x of (C, T) and w, b, u of (C, H).

    Autograd would keep several (C, T, H) arrays, and be bound by memory. Here a block of cells
    stays in the cache, and the backward pass computes its activations again.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, b: Tensor, u: Tensor) -> Tensor:
        inputs = torch.stack([x, torch.ones_like(x)], 1)  # (C, 2, T)
        layer = torch.stack([w, b], 2)  # (C, H, 2)
        ctx.save_for_backward(inputs, layer, u)
        blocks = _blocks(inputs, layer, u[:, None])
        return torch.cat([u @ (layer @ inputs).tanh_() for inputs, layer, u in blocks]).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        parts = []
        for inputs, layer, u, g in _blocks(*ctx.saved_tensors, grad[:, None].contiguous()):
            hidden = (layer @ inputs).tanh_()  # (c, H, T)
            d_u = (g @ hidden.mT).squeeze(1)
            slope = torch.addcmul(g.new_ones(()), hidden, hidden, value=-1, out=hidden)  # 1 − tanh²
            d_x = (g * ((u * layer[..., 0])[:, None] @ slope)).squeeze(1)
            d_w, d_b = (u[:, None] * ((g * inputs) @ slope.mT)).unbind(1)
            parts.append((d_x, d_w, d_b, d_u))
        d_x, d_w, d_b, d_u = map(torch.cat, zip(*parts, strict=True))
        return d_x, d_w, d_b, d_u


def _blocks(inputs: Tensor, layer: Tensor, *others: Tensor) -> list[tuple[Tensor, ...]]:
    values = inputs.shape[2] * layer.shape[1]
    cells = len(inputs) if inputs.is_cuda else max(1, _CACHED_VALUES // values)
    return list(zip(*(tensor.split(cells) for tensor in (inputs, layer, *others)), strict=True))
