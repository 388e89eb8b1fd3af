"""Layers with a leading cell axis. Each starts as C copies of the `torch.nn` layer it mirrors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def per_cell(value: Tensor, cells: int) -> nn.Parameter:
    return nn.Parameter(value.detach().expand(cells, *value.shape).clone())


class Affine(nn.Module):
    """The weight and bias of a `torch.nn` layer, once per cell."""

    def __init__(self, layer: nn.Linear | nn.Conv1d | nn.LayerNorm, cells: int) -> None:
        super().__init__()
        assert layer.bias is not None
        self.weight = per_cell(layer.weight, cells)
        self.bias = per_cell(layer.bias, cells)


class Linear(Affine):
    def __init__(self, inputs: int, outputs: int, cells: int) -> None:
        super().__init__(nn.Linear(inputs, outputs), cells)

    def matrix(self) -> Tensor:
        """(C, out, in) the weights as they are applied."""
        return self.weight

    def forward(self, x: Tensor) -> Tensor:
        """(T, in) to (T, C, out): all cells meet the same input in one matrix product."""
        product = F.linear(x, self.matrix().flatten(0, 1), self.bias.flatten())
        return product.view(len(x), *self.bias.shape)


class SpectralLinear(Linear):
    """Weights divided by their largest singular value, as by `torch.nn`'s `spectral_norm`.

    The value is tracked by power iteration, one round per call in training.
    """

    u: Tensor
    v: Tensor

    def __init__(self, inputs: int, outputs: int, cells: int) -> None:
        super().__init__(inputs, outputs, cells)
        self.register_buffer("u", torch.zeros(cells, outputs, 1))
        self.register_buffer("v", F.normalize(torch.randn(1, inputs, 1)).repeat(cells, 1, 1))
        for _ in range(15):
            self._iterate()

    @torch.no_grad()
    def _iterate(self) -> None:
        self.u = F.normalize(self.weight @ self.v)
        self.v = F.normalize(self.weight.mT @ self.u)

    def matrix(self) -> Tensor:
        if self.training:
            self._iterate()
        return self.weight / (self.u.mT @ self.weight @ self.v)
