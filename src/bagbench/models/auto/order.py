"""A canonical coding of the labels, so that a fit does not depend on the names of the classes."""

import numpy as np
import torch
from torch import Tensor

from bagbench.tasks import Task
from bagbench.tasks.base import Array


def canonical_labels(labels: Array, task: Task) -> tuple[Array, Tensor]:
    """The labels to fit, and the (O, O) matrix that turns that fit's outputs into the task's.

    Classes are numbered as they first occur, and numbers get the sign with which they first rise.
    Renamed or negated labels therefore give the very same fit, with the same random draws.
    """
    identity = torch.eye(task.outputs, dtype=torch.float64)
    if task.has_classes:
        order = list(dict.fromkeys([*labels.astype(int).tolist(), *task.required]))
        if task.outputs > 1:
            return np.argsort(order)[labels.astype(int)], identity[order]
        return (1 - labels, -identity) if order[0] else (labels, identity)
    if labels.ndim == 1 and labels[(labels != labels[0]).argmax()] < labels[0]:
        return -labels.astype(float), -identity
    return labels, identity
