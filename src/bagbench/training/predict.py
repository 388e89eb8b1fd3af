"""Runs a model over bags, without gradients."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from bagbench.bags.batch import Batch
from bagbench.models.interface import run
from bagbench.tasks import Task


@torch.no_grad()
def bag_logits(model: nn.Module, batches: Iterable[Batch]) -> NDArray[np.float32]:
    """(C, B) or (C, B, K) every cell's output for every bag. The model stays in evaluation mode."""
    model.eval()
    return torch.cat([run(model, batch).logits for batch in batches]).movedim(-1, 0).cpu().numpy()


def validate(
    model: nn.Module, batches: Iterable[Batch], labels: NDArray[Any], task: Task
) -> dict[str, NDArray[np.float64]]:
    """The history's validation measures, per cell."""
    return task.measures("val", labels, task.in_label_units(bag_logits(model, batches)))
