"""Labels in an order that follows from the bags, and not from what the classes are called."""

import numpy as np
import torch
from torch import Tensor

from bagbench.tasks import Task
from bagbench.tasks.base import Array


def in_own_order(labels: Array, task: Task) -> tuple[Array, Tensor]:
    """The labels to fit, and the (O, O) matrix that turns that fit's outputs into the task's.

    Classes are numbered as they first occur, and numbers get the sign with which they first rise.
    Renamed or negated labels therefore give the very same fit, with the same random draws.
    """
    turn = torch.eye(task.outputs, dtype=torch.float64)
    if task.has_classes:
        order = list(dict.fromkeys([*labels.astype(int).tolist(), *task.required]))
        if task.outputs > 1:
            return np.argsort(order)[labels.astype(int)], turn[order]
        return (1 - labels, -turn) if order[0] else (labels, turn)
    if labels.ndim == 1 and labels[(labels != labels[0]).argmax()] < labels[0]:
        return -labels.astype(float), -turn
    return labels, turn
