"""smAP's smoothing over a bag's neighbours, eqs 2 and 3 of Harvey et al."""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch

_AROUND = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]
# On a CPU, one matrix per bag beats the iteration for at least so many values per instance, in
# bags of at most so many instances.
_DENSE_VALUES, _DENSE_SIZE = 384, 128


class Graph:
    """A, the row-normalised adjacency: a chain in a 1-D bag, and 8 neighbours on a grid.

    An instance without neighbours is left as it is, so every row sums to 1.
    """

    def __init__(self, batch: Batch) -> None:
        assert batch.positions is not None
        near = batch.neighbours(_AROUND if batch.positions[:, 1].any() else [(-1, 0), (1, 0)])
        alone = (near < 0).all(1).nonzero().squeeze(1)
        near[alone, 0] = alone
        self._batch = batch
        rows, slots = (near >= 0).nonzero().unbind(1)
        # The row, the column and the value of each entry that is not 0.
        self.entries = rows, near[rows, slots], 1 / rows.bincount()[rows].to(batch.features.dtype)

    @cached_property
    def matrix(self) -> "_Sparse":
        return _Sparse(*self.entries, self._batch)

    @cached_property
    def transpose(self) -> "_Sparse":
        rows, columns, values = self.entries
        return _Sparse(columns, rows, values, self._batch)

    def smooth(self, f: Tensor, alpha: Tensor, steps: int) -> Tensor:
        """Iterate g ← (1 − α) f + α A g from g = f, for f of (T, C, D) and α of (C, 1)."""
        if f.is_cpu and f[0].numel() >= _DENSE_VALUES and self._batch.sizes.max() <= _DENSE_SIZE:
            return self._at_once(f, alpha, steps)
        kept, g = (1 - alpha) * f, f
        for _ in range(steps):
            g = torch.addcmul(kept, alpha, _NeighbourMean.apply(g, self))
        return g

    def _at_once(self, f: Tensor, alpha: Tensor, steps: int) -> Tensor:
        """The same as a polynomial in A: n steps give αⁿAⁿf + (1 − α) Σ αᵏAᵏf, over k < n."""
        batch, longest = self._batch, int(self._batch.sizes.max())
        starts = (batch.sizes.cumsum(0) - batch.sizes)[batch.owner]
        rows, columns, values = self.entries
        dense = f.new_zeros(len(f), longest)
        dense[rows, columns - starts[rows]] = values
        adjacency = batch.pad(dense)  # (B, L, L)
        powers = [torch.eye(longest, dtype=f.dtype).expand_as(adjacency)]
        for _ in range(steps):
            powers.append(adjacency @ powers[-1])
        weights = torch.cat([(1 - alpha) * alpha ** torch.arange(steps), alpha**steps], 1)
        smoothed = []
        for bag, terms in zip(batch.split(f), torch.stack(powers, 1), strict=True):
            operator = torch.tensordot(weights, terms[:, : len(bag), : len(bag)], 1)  # (C, S, S)
            smoothed.append(operator.bmm(bag.transpose(0, 1)).transpose(0, 1))
        return torch.cat(smoothed)


class _Sparse:
    """A (T, T) matrix given by its entries, as a weighted lookup of rows."""

    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, batch: Batch) -> None:
        rows, order = rows.sort(stable=True)
        self._starts = batch.to_device(torch.searchsorted(rows, torch.arange(len(batch.features))))
        self._columns = batch.to_device(columns[order])
        self._values = batch.to_device(values[order])

    def times(self, x: Tensor) -> Tensor:
        table = x.detach().flatten(1).contiguous()
        product = F.embedding_bag(
            self._columns, table, self._starts, mode="sum", per_sample_weights=self._values
        )
        return product.view(x.shape)


class _NeighbourMean(torch.autograd.Function):
    """A·g. Its gradient is a second lookup, where autograd's would sort at every call."""

    @staticmethod
    def forward(ctx: Any, g: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        return graph.matrix.times(g)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.graph.transpose.times(grad), None
