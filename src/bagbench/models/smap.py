"""Smooth attention pooling (Castro-Macías et al.), eqs 2 and 3 of Harvey et al."""

from functools import partial
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.models.attention import Attention, attend
from bagbench.models.interface import Level, Output, Stack
from bagbench.models.layers import Linear, SpectralLinear

_AROUND = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]


class SmAP(Stack):
    def __init__(
        self,
        width: int,
        cells: int,
        level: Level,
        hidden: int,
        iterations: int,
        average: Literal["unsmoothed", "smoothed"],
    ) -> None:
        super().__init__(cells)
        self.level, self.iterations, self.average = level, iterations, average
        self.classifier = Linear(width, 1, cells)
        self.attention = Attention(width if level == "emb" else 1, hidden, cells, SpectralLinear)
        self.alpha_logit = nn.Parameter(torch.zeros(cells, 1))

    def _smooth(self, graph: "_Graph", f: Tensor) -> Tensor:
        """Iterate g ← (1 − α) f + α A g towards the minimum of eq. 2, for f of (T, C, D)."""
        alpha = self.alpha_logit.sigmoid()
        kept, g = (1 - alpha) * f, f
        for _ in range(self.iterations):
            g = torch.addcmul(kept, alpha, _NeighbourMean.apply(g, graph))
        return g

    def forward(self, batch: Batch) -> Output:
        smooth = partial(self._smooth, _Graph(batch))
        logits = self.classifier(batch.features)  # (T, C, 1)
        smoothed = smooth(logits) if self.level == "pred" or self.average == "smoothed" else logits
        if self.level == "emb":
            scores = self.attention.of_features(batch.features, smooth)
        else:
            scores = self.attention.of_logits(smoothed.squeeze(2))
        return attend(
            batch, scores, (smoothed if self.average == "smoothed" else logits).squeeze(2)
        )


class _Sparse:
    """A (T, T) matrix given by its entries, as a weighted lookup of rows."""

    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, like: Tensor) -> None:
        rows, order = rows.sort(stable=True)
        self._starts = torch.searchsorted(rows, torch.arange(len(like))).to(like.device)
        self._columns, self._values = columns[order].to(like.device), values[order].to(like)

    def times(self, x: Tensor) -> Tensor:
        table = x.detach().flatten(1).contiguous()
        product = F.embedding_bag(
            self._columns, table, self._starts, mode="sum", per_sample_weights=self._values
        )
        return product.view(x.shape)


class _Graph:
    """A, the row-normalised adjacency: a chain in a 1-D bag, and 8 neighbours on a grid.

    An instance without neighbours is left as it is, so every row sums to 1.
    """

    def __init__(self, batch: Batch) -> None:
        assert batch.positions is not None
        near = batch.neighbours(_AROUND if batch.positions[:, 1].any() else [(-1, 0), (1, 0)])
        alone = (near < 0).all(1).nonzero().squeeze(1)
        near[alone, 0] = alone
        rows, slots = (near >= 0).nonzero().unbind(1)
        columns, values = near[rows, slots], 1 / rows.bincount()[rows].double()
        self.matrix = _Sparse(rows, columns, values, batch.features)
        self.transpose = _Sparse(columns, rows, values, batch.features)


class _NeighbourMean(torch.autograd.Function):
    """A·g. Its gradient is a second lookup, where autograd's would sort at every call."""

    @staticmethod
    def forward(ctx: Any, g: Tensor, graph: _Graph) -> Tensor:
        ctx.graph = graph
        return graph.matrix.times(g)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.graph.transpose.times(grad), None
