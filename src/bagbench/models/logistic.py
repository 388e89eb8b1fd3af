"""The floor: the task's linear model of a bag's standardised mean features."""

from typing import Any

import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.bags.store import labels_of
from bagbench.models.interface import Output, SelfFitting
from bagbench.models.per_class import by_class
from bagbench.tasks import Task
from bagbench.tasks.base import Array
from bagbench.tasks.linear import CLIP, fit_floor


class Logistic(SelfFitting):
    centre: Tensor
    limit: Tensor  # (M,) how far from the centre a bag's mean may count
    weight: Tensor  # (M,), or (M, K) for K > 2 classes
    bias: Tensor

    def __init__(self, width: int, c: float | None, task: Task) -> None:
        super().__init__()
        self.c, self.task = c, task
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("limit", torch.full((width,), torch.inf))
        self.register_buffer("weight", torch.zeros(width, task.outputs).squeeze(1))
        self.register_buffer("bias", torch.zeros(task.outputs).squeeze(0))
        self.register_load_state_dict_pre_hook(_unlimited_before_format_3)

    def fit(self, train: BagSource, val: BagSource) -> None:
        labelled = (self._means(train), labels_of(train)), (self._means(val), labels_of(val))
        centre, scale, weight, bias = fit_floor(self.task, *labelled, self.c)
        self.centre.copy_(torch.from_numpy(centre))
        self.limit.copy_(torch.from_numpy(CLIP * scale))
        self.weight.copy_(torch.from_numpy(weight / scale).T.squeeze(1))
        self.bias.copy_(torch.from_numpy(bias).squeeze(0))

    def inputs(self, batch: Batch) -> Tensor:
        return batch.features

    def forward(self, batch: Batch) -> Output:
        bags = batch.split(self.inputs(batch) - self.centre)
        scores = torch.cat([self._clipped(bag) @ self.weight for bag in bags]) + self.bias
        return by_class(batch, _bag_means(batch, scores), scores, self.task)

    def _means(self, bags: BagSource) -> Array:
        means = [_bag_means(batch, self.inputs(batch)) for batch in in_order(bags)]
        return torch.cat(means).cpu().double().numpy()

    def _clipped(self, bag: Tensor) -> Tensor:
        """Shrinks each feature whose mean is past its limit, so the scores still average to it."""
        return bag / (bag.mean(dim=0).abs() / self.limit).clamp(min=1)


def _unlimited_before_format_3(model: Logistic, state: dict[str, Tensor], at: str, *_: Any) -> None:
    state.setdefault(f"{at}limit", model.limit)


def _bag_means(batch: Batch, values: Tensor) -> Tensor:
    return torch.stack([bag.mean(dim=0) for bag in batch.split(values)])
