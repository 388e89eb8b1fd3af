"""The baseline of scans: it sees where each slice lies, and nothing of the image."""

from dataclasses import replace

import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.models.interface import Output
from bagbench.models.logistic import Logistic
from bagbench.tasks import Task

_BUMPS = 8
_ALIKE = 0.05  # bags whose mean depths vary less than this are whole scans


class Position(Logistic):
    """The linear floor of smooth bumps along the scan.

    Whole scans all lie in the same place, so they get one answer. Their labels then cannot say
    where to look, and a slice scores by how near the middle it is.
    """

    varies: Tensor

    def __init__(self, width: int, task: Task) -> None:
        super().__init__(_BUMPS, None, task)
        self.register_buffer("varies", torch.ones(()))

    def fit(self, train: BagSource, val: BagSource) -> None:
        means = [bag.mean() for batch in in_order(train) for bag in batch.split(_depths(batch))]
        self.varies.copy_(torch.stack(means).std() > _ALIKE)
        super().fit(train, val)

    def inputs(self, batch: Batch) -> Tensor:
        offsets = _depths(batch)[:, None] - batch.to_device(torch.linspace(0, 1, _BUMPS))
        return self.varies * torch.exp(-(offsets * _BUMPS).square() / 2)

    def forward(self, batch: Batch) -> Output:
        output = super().forward(batch)
        assert output.scores is not None
        return replace(
            output, scores=output.scores.where(self.varies > 0, -(_depths(batch) - 0.5).abs())
        )


def _depths(batch: Batch) -> Tensor:
    """A bag that does not state them is taken for a whole scan, with its slices in order."""
    if batch.depths is not None:
        return batch.to_device(batch.depths)
    return batch.to_device(torch.cat([(torch.arange(n) + 0.5) / n for n in batch.sizes.tolist()]))
