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
        scores: Tensor = _Readout.apply(hidden if mix is None else mix(hidden), u)
        return scores + offset

    def of_logits(self, logits: Tensor) -> Tensor:
        """(T, C) to (T, C), where each cell reads its own logit."""
        w, b, u, offset = self._as_sigmoids()
        keep = torch.is_grad_enabled()
        scores: Tensor = _ScalarNetwork.apply(logits.T, w.squeeze(2), b, u, keep)
        return scores.T + offset


def attend(batch: Batch, scores: Tensor, logits: Tensor) -> Output:
    """Average (T, C) instance logits under the softmax of their scores within each bag.

    The weights sum to 1, so this is also the linear classifier's logit of the averaged features.
    """
    weights = batch.pad(scores, -torch.inf).softmax(1)  # (B, L, C)
    return Output((weights * batch.pad(logits)).sum(1), batch.unpad(weights))


class _Readout(torch.autograd.Function):
    """Σₕ uₕ σ(zₕ) for z of (T, C, H) and u of (C, H), in blocks of rows that stay in the cache."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, u: Tensor) -> Tensor:
        hidden = torch.empty_like(z)
        ctx.save_for_backward(hidden, u)
        blocks = _blocks(u.numel(), z, hidden)
        return torch.cat([(torch.sigmoid(z, out=out) * u).sum(2) for z, out in blocks])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        hidden, u = ctx.saved_tensors
        d_z, d_u = torch.empty_like(hidden), torch.zeros_like(u)
        for h, g, out in _blocks(u.numel(), hidden, grad[..., None].contiguous(), d_z):
            d_u += torch.mul(h, g, out=out).sum(0)
            out.addcmul_(out, h, value=-1).mul_(u)  # g·σ·(1 − σ)·u
        return d_z, d_u


class _ScalarNetwork(torch.autograd.Function):
    """Σₕ uₕ σ(wₕ x + bₕ) for x of (C, T) and w, b, u of (C, H).

    Autograd would make several passes over (C, T, H) arrays, and be bound by memory. Here a block
    of cells stays in the cache, and every sum is a matrix product.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, b: Tensor, u: Tensor, keep: bool) -> Tensor:
        inputs = torch.stack([x, torch.ones_like(x)], 1)  # (C, 2, T)
        layer = torch.stack([w, b], 2)  # (C, H, 2)
        scores, kept = [], []
        for x1, wb, out in _blocks(x.shape[1] * w.shape[1], inputs, layer, u[:, None]):
            hidden = torch.bmm(wb, x1).sigmoid_()  # (c, H, T)
            scores.append(torch.bmm(out, hidden))
            if keep:
                kept.append(hidden)
        ctx.save_for_backward(inputs, w, u, *kept)
        return torch.cat(scores).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        inputs, w, u, *kept = ctx.saved_tensors
        weighted = grad.contiguous()[:, None] * inputs  # (C, 2, T): g·x and g
        blocks = _blocks(grad.shape[1] * w.shape[1], weighted, (u * w)[:, None])
        parts = []
        for hidden, (gx, uw) in zip(kept, blocks, strict=True):
            slope = torch.addcmul(hidden, hidden, hidden, value=-1)
            parts.append((uw.bmm(slope), gx.bmm(slope.mT), gx[:, 1:].bmm(hidden.mT)))
        d_x, d_layer, d_u = map(torch.cat, zip(*parts, strict=True))
        return grad * d_x[:, 0], u * d_layer[:, 0], u * d_layer[:, 1], d_u[:, 0], None


def _blocks(values: int, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    """Split the tensors' first axis, each step of which stands for so many hidden values."""
    first = tensors[0]
    size = len(first) if first.is_cuda else max(1, _CACHED_VALUES // values)
    return list(zip(*(tensor.split(size) for tensor in tensors), strict=True))
