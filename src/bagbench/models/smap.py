"""Smooth attention pooling (Castro-Macías et al.), eqs 2 and 3 of Harvey et al."""

from functools import partial
from typing import Literal

import torch
from torch import nn

from bagbench.bags.batch import Batch
from bagbench.models.attention import Attention, attend
from bagbench.models.interface import Level, Output, Stack
from bagbench.models.layers import Linear, SpectralLinear
from bagbench.models.smoothing import Graph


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

    def forward(self, batch: Batch) -> Output:
        smooth = partial(
            Graph(batch).smooth, alpha=self.alpha_logit.sigmoid(), steps=self.iterations
        )
        logits = self.classifier(batch.features)  # (T, C, 1)
        smoothed = smooth(logits) if self.level == "pred" or self.average == "smoothed" else logits
        if self.level == "emb":
            scores = self.attention.of_features(batch.features, smooth)
        else:
            scores = self.attention.of_logits(smoothed.squeeze(2))
        return attend(
            batch, scores, (smoothed if self.average == "smoothed" else logits).squeeze(2)
        )
