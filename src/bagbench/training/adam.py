"""The training protocol of Cui et al.: Adam, a slide a step, and early stopping."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bagbench.bags.batch import BagSource
from bagbench.bags.store import labels_of
from bagbench.bags.stream import read_ahead
from bagbench.config.registry import ModelSpec, entry
from bagbench.config.slides import Adam
from bagbench.io.names import Cell, options_in
from bagbench.io.progress import Progress
from bagbench.models.build import build
from bagbench.models.interface import run
from bagbench.models.standardise import standardise_on
from bagbench.tasks import Task
from bagbench.training.checkpoint import Checkpoint
from bagbench.training.direct import fit_directly
from bagbench.training.faults import check_untrained
from bagbench.training.grid import fit_grid
from bagbench.training.history import VAL_LOSS
from bagbench.training.predict import validate
from bagbench.training.seeding import seed_numpy, seeded
from bagbench.training.tracker import FitResult, Tracker


def fit(
    model: ModelSpec,
    train: BagSource,
    val: BagSource,
    cells: Sequence[Cell],
    settings: Adam,
    seed: int,
    checkpoint: Checkpoint | None = None,
    *,
    task: Task,
) -> FitResult:
    """Train each cell, and keep the weights of its epoch with the lowest validation loss.

    A cell has an `lr`; its other values are options of the model. The loss holds no penalty, so it
    compares between cells. Every cell starts from the same weights and sees the same slides.
    """
    if entry(model.name).fits_itself and not any(map(options_in, cells)):
        return fit_directly(model, train, val, VAL_LOSS, seed, task, checkpoint)
    if len(cells) > 1 or options_in(cells[0]):
        again = partial(fit, train=train, val=val, settings=settings, seed=seed, task=task)
        return fit_grid(again, model, [[cell] for cell in cells], checkpoint)

    options = {axis: value for axis, value in cells[0].items() if axis != "lr"}
    spec = ModelSpec(model.name, {**model.options, **options})
    task = task.fitted(labels_of(train))
    with seeded(seed, train.device):
        network = build(spec, train.width, task=task).to(train.device)
        if settings.standardise:
            standardise_on(network, train, settings.clip)
        optimiser = torch.optim.Adam(
            network.parameters(), cells[0]["lr"], weight_decay=settings.weight_decay, fused=True
        )
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimiser, factor=settings.plateau_factor, patience=settings.plateau_patience
        )
        tracker = Tracker(network, cells, VAL_LOSS)
        labels, shuffler = labels_of(train), np.random.default_rng(seed)
        val_batches = _batched(np.arange(len(val.sizes)), settings.batch_size)
        checkpoint = checkpoint or Checkpoint()
        checkpoint.follow(train.device, network, optimiser, plateau, tracker)
        budget = settings.budget(len(labels))
        progress = Progress(budget.epochs - tracker.epochs, "epoch")
        for epoch in range(1, budget.epochs + 1):
            order = epoch_order(labels, settings.balanced, shuffler, task)
            if epoch <= tracker.epochs:  # resumed; the shuffler had to draw all the same
                continue
            seed_numpy(seed, epoch)
            batches = _batched(order, settings.batch_size)
            logits = train_epoch(network, optimiser, train, batches, task).cpu().numpy()
            measures = {
                "rate": np.asarray(optimiser.param_groups[0]["lr"]),
                **task.measures("train", labels[order], task.in_label_units(logits[None])),
                **validate(network, read_ahead(val, val_batches), labels_of(val), task),
            }
            tracker.record(epoch * len(batches), measures)
            progress.advance(note=tracker.latest)
            stalled = epoch - tracker.best_epoch[0] >= budget.patience
            if tracker.all_diverged or (stalled and epoch > budget.min_epochs):
                break
            plateau.step(measures["val_loss"].item())
            checkpoint.save_if_due()
        if not tracker.best_epoch.any():
            check_untrained(spec, train, val, task)
    return tracker.result(spec, train.width, task)


def epoch_order(
    labels: NDArray[Any], balanced: bool, shuffler: np.random.Generator, task: Task
) -> NDArray[np.int64]:
    """As many slides as there are: each once, or drawn as the task balances them."""
    if not balanced or (chances := task.balance(labels)) is None:
        return shuffler.permutation(len(labels))
    return shuffler.choice(len(labels), len(labels), p=chances)


def train_epoch(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    bags: BagSource,
    batches: Sequence[NDArray[np.int64]],
    task: Task,
) -> Tensor:
    """Take a step on each batch, and return every bag's output from before its step."""
    network.train()
    targets = torch.tensor(task.targets(labels_of(bags)), dtype=torch.float32)
    seen = []
    for indices, batch in zip(batches, read_ahead(bags, batches), strict=True):
        labelled = batch.with_labels(targets[torch.from_numpy(indices)])
        assert labelled.labels is not None
        output = run(network, labelled)
        logits = output.logits.squeeze(-1)
        loss = task.loss(logits, labelled.labels)
        optimiser.zero_grad()
        (loss if output.aux_loss is None else loss + output.aux_loss.sum()).backward()
        optimiser.step()
        seen.append(logits.detach())
    return torch.cat(seen)


def _batched(order: NDArray[np.int64], size: int) -> list[NDArray[np.int64]]:
    return [order[start : start + size] for start in range(0, len(order), size)]
