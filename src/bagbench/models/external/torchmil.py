"""Runs torchmil's models, and classes derived from them, through the model interface."""

# ruff: noqa: NPY002

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bagbench.bags.batch import Batch
from bagbench.io.errors import InputError
from bagbench.models.gated import as_aux_loss
from bagbench.models.interface import Output
from bagbench.tasks import Task

_AROUND = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy]
_DENSE_UP_TO = 4096  # instances; a larger bag gets a sparse adjacency matrix


def is_torchmil(cls: object) -> bool:
    ancestors = getattr(cls, "__mro__", ())
    return any(base.__module__.startswith("torchmil.models.") for base in ancestors)


class TorchmilAdapter(nn.Module):
    """Shows the model one bag at a time, since several of torchmil's take no mask for padding.

    Training minimises the sum of the model's own losses, as torchmil's trainer does. Those are
    for two classes, so a number or a survival time has the task's loss alone, for each of DTFD's
    two tiers.
    """

    def __init__(self, model: nn.Module, name: str, task: Task) -> None:
        super().__init__()
        self.model: Any = model
        self.name, self.task = name, task
        self.has_tiers = "return_pseudo_pred" in inspect.signature(model.forward).parameters

    def forward(self, batch: Batch) -> Output:
        places = [None] * len(batch) if batch.positions is None else batch.split(batch.positions)
        bags = [
            Batch(features, torch.tensor([len(features)]), positions)
            for features, positions in zip(batch.split(batch.features), places, strict=True)
        ]
        if batch.labels is not None and self.has_tiers and not self.task.has_classes:
            tiers = [self._call(self.model.forward, bag, return_pseudo_pred=True) for bag in bags]
            pairs = zip(tiers, batch.labels, strict=True)
            first = torch.stack(
                [self.task.loss(parts.T, label[None]) for (_, parts), label in pairs]
            )
            return Output(torch.cat([logit for logit, _ in tiers]), aux_loss=first.mean())
        if batch.labels is not None:
            labels = batch.labels if self.task.has_classes else batch.labels.new_zeros(len(batch))
            answers = [
                self._call(self.model.compute_loss, bag, Y=label[None])
                for bag, label in zip(bags, labels, strict=True)
            ]
            logits = torch.cat([logit.reshape(1) for logit, _ in answers])
            if not self.task.has_classes:
                return Output(logits)
            terms = torch.stack([loss.sum() for _, losses in answers for loss in losses.values()])
            own = as_aux_loss(terms.sum() / len(batch), logits, labels, self.task)
            return Output(logits, aux_loss=own)
        answers = [self._predict(bag) for bag in bags]
        logits, scores = (
            torch.cat([x.detach().flatten() for x in part]) for part in zip(*answers, strict=True)
        )
        return Output(logits, scores)

    def _predict(self, bag: Batch) -> tuple[Tensor, Tensor]:
        """Some models sample, so every bag gets the same draws. Some score by gradients."""
        devices = [bag.features.device] if bag.features.is_cuda else []
        state = np.random.get_state()
        with torch.random.fork_rng(devices), torch.enable_grad():
            (torch if devices else torch.default_generator).manual_seed(0)  # torch's is slow
            np.random.seed(0)
            logit, scores = self._call(self.model.predict, bag, return_inst_pred=True)
        np.random.set_state(state)
        return logit.detach(), scores.detach()

    def _call(self, method: Callable[..., Any], bag: Batch, **arguments: Any) -> Any:
        taken = inspect.signature(method).parameters
        if bag.positions is None and taken.keys() & {"adj", "coords"}:
            raise InputError(
                f"{self.name} needs the instances' positions, and these bags have none. Choose a "
                "model that takes no graph or coordinates."
            )
        if "mask" in taken:
            arguments["mask"] = bag.mask
        if "adj" in taken:
            arguments["adj"] = adjacency(bag).to(bag.features)
        if "coords" in taken and bag.positions is not None:
            arguments["coords"] = bag.positions[None].to(bag.features.device)
        return method(X=bag.features[None], **arguments)


def adjacency(bag: Batch) -> Tensor:
    """(1, S, S) the graph of the eight neighbours, as D^-½ A D^-½. A lone instance has no edge."""
    around = bag.neighbours(_AROUND)
    size, present = len(around), around >= 0
    rows, columns = present.nonzero()[:, 0], around[present]
    scale = present.sum(1).clamp(min=1).rsqrt()
    indices = torch.stack([torch.zeros_like(rows), rows, columns])
    graph = torch.sparse_coo_tensor(
        indices, scale[rows] * scale[columns], (1, size, size), check_invariants=False
    )
    return graph.to_dense() if size <= _DENSE_UP_TO else graph.coalesce()
