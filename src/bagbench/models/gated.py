"""The parts that the attention models of the slide study share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.tasks import Task


def trunk(width: int, embedding: int, dropout: float) -> nn.Sequential:
    """g(·), which turns a patch's features into its embedding."""
    return nn.Sequential(nn.Linear(width, embedding), nn.ReLU(inplace=True), nn.Dropout(dropout))


def gate(both: Tensor, dropout: float = 0.0) -> Tensor:
    """tanh(V₁h) ⊙ sigmoid(V₂h) of eq. 1, from V₁h and V₂h side by side on the last axis."""
    signal, opening = both.chunk(2, dim=-1)
    return F.dropout(signal.tanh(), dropout) * F.dropout(opening.sigmoid(), dropout)


def softmax_by_bag(batch: Batch, values: Tensor) -> Tensor:
    """(T, ...) to (T, ...), which sums to one over each bag."""
    return torch.cat([bag.softmax(dim=0) for bag in batch.split(values)])


def weighted_sum(batch: Batch, weights: Tensor, values: Tensor) -> Tensor:
    """(T,) or (T, S) weights and (T, D) values to (B, D) or (B, S, D)."""
    pairs = zip(batch.split(weights), batch.split(values), strict=True)
    return torch.stack([bag_weights.t() @ bag_values for bag_weights, bag_values in pairs])


def as_aux_loss(objective: Tensor, logits: Tensor, labels: Tensor, task: Task) -> Tensor:
    """What a protocol must add to the loss of `logits` to minimise `objective`."""
    return objective - task.loss(logits, labels)
