"""DSMIL (Li et al., 2021): the top patch decides one stream, and directs the other's attention."""

from dataclasses import replace

import torch
from torch import nn

from bagbench.bags.batch import Batch
from bagbench.models.gated import as_aux_loss, softmax_by_bag, weighted_sum
from bagbench.models.interface import Output
from bagbench.models.per_class import by_class
from bagbench.tasks import Task


class DSMIL(nn.Module):
    """With K > 2 classes, each has its own top patch and attention: the axis [K] below."""

    def __init__(self, width: int, query: int, query_layers: int, predict: str, task: Task) -> None:
        super().__init__()
        self.predict, self.task = predict, task
        self.patch_classifier = nn.Linear(width, task.outputs)
        self.query: nn.Module = nn.Linear(width, query)
        if query_layers == 2:
            self.query = nn.Sequential(self.query, nn.ReLU(), nn.Linear(query, query), nn.Tanh())
        self.bag_classifier = nn.Linear(task.outputs * width, task.outputs)

    def forward(self, batch: Batch) -> Output:
        patch_logits = self.patch_classifier(batch.features).squeeze(1)  # (T, [K])
        top_logits, top = batch.pad(patch_logits, -torch.inf).max(dim=1)  # (B, [K]) each
        top = (batch.to_device(batch.sizes.cumsum(0) - batch.sizes) + top.t()).t()  # among all T

        queries = self.query(batch.features)  # (T, Q)
        critical = queries[top][batch.owner]  # (T, [K], Q)
        similarity = ((queries if top.ndim == 1 else queries[:, None]) * critical).sum(dim=-1)
        attention = softmax_by_bag(batch, similarity / queries.shape[1] ** 0.5)
        pooled = weighted_sum(batch, attention, batch.features)  # (B, [K], M)
        bag_logits = self.bag_classifier(pooled.flatten(1)).squeeze(1)

        streams = torch.stack([bag_logits, top_logits])  # (2, B, [K])
        logits = streams.mean(dim=0) if self.predict == "both" else bag_logits
        output = by_class(batch, logits, attention, self.task)
        if batch.labels is None:
            return output
        objective = self.task.loss(streams, batch.labels)
        return replace(output, aux_loss=as_aux_loss(objective, logits, batch.labels, self.task))
