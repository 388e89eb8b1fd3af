"""Max pooling, eq. 1 of Harvey et al."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch
from bagbench.models.interface import Level, Output, Stack
from bagbench.models.layers import Linear


class MaxMIL(Stack):
    def __init__(self, width: int, cells: int, level: Level) -> None:
        super().__init__(cells)
        self.level = level
        self.classifier = Linear(width, 1, cells)

    def summarise(self, batch: Batch) -> Batch:
        if self.level == "pred":
            return batch
        pooled = torch.stack([bag.amax(0) for bag in batch.split(batch.features)])  # (B, M)
        return Batch(pooled, torch.ones_like(batch.sizes))

    def forward(self, batch: Batch) -> Output:
        if self.level == "emb":
            pooled = batch if len(batch.features) == len(batch) else self.summarise(batch)
            return Output(self.classifier(pooled.features).squeeze(2))
        with torch.no_grad():
            logits = self.classifier(batch.features).squeeze(2)  # (T, C)
        layer = self.classifier
        return Output(_Largest.apply(layer.weight, layer.bias, logits, batch), logits)


class _Largest(torch.autograd.Function):
    """Each bag's largest logit. Its gradient needs one instance of each bag, and not all."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        largest, places = batch.pad(logits, -torch.inf).max(1)  # (B, C)
        starts = batch.to_device(batch.sizes.cumsum(0) - batch.sizes)
        ctx.save_for_backward(batch.features, places.T + starts)
        return largest

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        features, rows = ctx.saved_tensors
        d_weight = F.embedding_bag(rows, features, mode="sum", per_sample_weights=grad.T)
        return d_weight[:, None], grad.sum(0)[:, None], None, None
