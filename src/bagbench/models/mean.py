"""Mean pooling, eq. 1 of Harvey et al. With a linear classifier, `pred` and `emb` are equal."""

import torch

from bagbench.bags.batch import Batch
from bagbench.models.interface import Output, Stack
from bagbench.models.layers import Linear


class MeanMIL(Stack):
    def __init__(self, width: int, cells: int) -> None:
        super().__init__(cells)
        self.classifier = Linear(width, 1, cells)

    def summarise(self, batch: Batch) -> Batch:
        pooled = torch.stack([bag.mean(0) for bag in batch.split(batch.features)])  # (B, M)
        return Batch(pooled, torch.ones_like(batch.sizes))

    def forward(self, batch: Batch) -> Output:
        logits = self.classifier(batch.features).squeeze(2)  # (T, C)
        if len(logits) == len(batch):  # summarised already
            return Output(logits, logits)
        return Output(batch.pad(logits).sum(1) / batch.mask.sum(1, keepdim=True), logits)
