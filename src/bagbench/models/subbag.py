"""Gated attention that trains on random parts of its bags and features, after nnMIL."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.models.gated import gate, softmax_by_bag, weighted_sum
from bagbench.models.interface import Output
from bagbench.tasks import Task


class SubBag(nn.Module):
    """The attention sees S of the M features at a time. The pooling takes them all as they are."""

    order: Tensor  # (M,) a prediction's subsets are runs of this, which overlap by half

    def __init__(
        self, width: int, share: float, subset: int, hidden: int, dropout: float, task: Task
    ) -> None:
        super().__init__()
        self.share, self.subset, self.dropout = share, subset, dropout
        self.branches = nn.Linear(width, 2 * hidden)
        self.attend = nn.Linear(hidden, 1, bias=False)  # the softmax would cancel a bias
        self.classifier = nn.Linear(width, task.outputs)
        nn.init.zeros_(self.classifier.weight)  # a small cohort has too few steps to undo a draw
        self.register_buffer("order", torch.randperm(width))

    def forward(self, batch: Batch) -> Output:
        width = len(self.order)
        if self.training:
            batch = self._sub_bags(batch)
            orders = [batch.to_device(torch.randperm(width))]
        else:
            starts = range(0, width, -(-self.subset // 2)) if width > self.subset else [0]
            orders = [self.order.roll(-start) for start in starts]
        # The classifier is linear, so the mean attention gives the mean of the subsets' logits.
        attention = torch.stack([self._attention(batch, o[: self.subset]) for o in orders]).mean(0)
        logits = self.classifier(weighted_sum(batch, attention, batch.features)).squeeze(1)
        return Output(logits, None if self.training else attention)

    def _sub_bags(self, batch: Batch) -> Batch:
        """From each bag, at most a share of the batch's median size, drawn without replacement."""
        most = int((self.share * batch.sizes.double().quantile(0.5)).ceil())
        bags = batch.split(torch.arange(len(batch.features)))
        rows = torch.cat([bag[torch.randperm(len(bag))[:most]] for bag in bags])
        return Batch(batch.features[batch.to_device(rows)], batch.sizes.clamp(max=most))

    def _attention(self, batch: Batch, columns: Tensor) -> Tensor:
        """(T,) from the (S,) `columns` alone."""
        seen, weight = (x.index_select(1, columns) for x in (batch.features, self.branches.weight))
        both = F.linear(seen, weight, self.branches.bias)  # (T, 2H)
        gated = gate(both, self.dropout if self.training else 0.0)
        return softmax_by_bag(batch, self.attend(gated).squeeze(1))
