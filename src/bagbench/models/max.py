"""Max pooling, eq. 1 of Harvey et al."""

import torch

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
        logits = self.classifier(batch.features).squeeze(2)  # (T, C)
        return Output(batch.pad(logits, -torch.inf).amax(1), logits)
