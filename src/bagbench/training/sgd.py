"""The training protocol of Harvey et al., for a stack of grid cells at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Protocol, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bagbench.bags.batch import BagSource, Batch, LoadedBags, in_order
from bagbench.bags.store import labels_of
from bagbench.config.registry import ModelSpec, entry
from bagbench.config.synthetic import Sgd
from bagbench.io.names import Cell, in_packs, options_in
from bagbench.io.progress import Progress
from bagbench.models.build import build
from bagbench.models.interface import Stack, run
from bagbench.tasks import Task
from bagbench.training import fused
from bagbench.training.checkpoint import Checkpoint, Stateful
from bagbench.training.direct import fit_directly
from bagbench.training.faults import check_untrained
from bagbench.training.grid import fit_grid
from bagbench.training.history import VAL_AUROC, VAL_LOSS
from bagbench.training.predict import bag_logits
from bagbench.training.seeding import seed_numpy, seeded
from bagbench.training.tracker import FitResult, Tracker


def fit(
    model: ModelSpec,
    train: BagSource,
    val: BagSource,
    cells: Sequence[Cell],
    settings: Sgd,
    seed: int,
    checkpoint: Checkpoint | None = None,
    *,
    task: Task,
) -> FitResult:
    """Train each cell (an `lr` and a `penalty`), and keep the weights of its best epoch.

    That epoch has the best validation AUROC among those whose training AUROC exceeds it, or among
    all if there are none. Every cell starts from the same weights and sees the same batches.
    """
    if entry(model.name).fits_itself and not any(map(options_in, cells)):
        criterion = VAL_AUROC if task.has_negatives else VAL_LOSS
        return fit_directly(model, train, val, criterion, seed, task, checkpoint)
    size = len(cells) if entry(model.name).stacks else 1
    if len(cells) > size or options_in(cells[0]):
        again = partial(fit, train=train, val=val, settings=settings, seed=seed, task=task)
        return fit_grid(again, model, in_packs(cells, size), checkpoint)

    with seeded(seed, train.device):
        network = build(model, train.width, len(cells), task=task).to(train.device)
        stream = torch.Generator().set_state(torch.get_rng_state())
        train, val = _summarised(network, train), _summarised(network, val)
        labels, trainer = labels_of(train), _trainer(network, train, val, cells, settings, task)
        tracker = Tracker(network, cells, VAL_AUROC)
        checkpoint = checkpoint or Checkpoint()
        checkpoint.follow(train.device, network, trainer, tracker)
        total = settings.total_steps(len(labels))
        step = min(total, tracker.epochs * settings.steps_per_epoch(len(labels)))
        progress = Progress(total - step, "step")
        for epoch in islice(epochs(len(labels), settings, stream), tracker.epochs, None):
            seed_numpy(seed, tracker.epochs + 1)
            logits = trainer.learn(epoch, lambda: progress.advance(note=tracker.latest))
            step += len(epoch)
            measures = task.measures("train", labels[epoch.ravel()], logits)
            measures |= task.measures("val", labels_of(val), trainer.validate())
            tracker.record(step, measures, measures["train_auroc"] > measures["val_auroc"])
            if tracker.all_diverged:
                break
            checkpoint.save_if_due()
        if not tracker.best_epoch.any():
            check_untrained(model, train, val, task)
    return tracker.result(model, train.width, task)


def epochs(bags: int, settings: Sgd, stream: torch.Generator) -> Iterator[NDArray[np.int64]]:
    """Each epoch's batches, as (steps, batch size) bag indices, until the budget is spent.

    These are the authors' batches. Their three `DataLoader`s draw four seeds an epoch from the
    stream that initialised the model, and the second of those shuffles the training set.
    """
    size, steps = min(bags, settings.batch_size), settings.steps_per_epoch(bags)
    for left in range(settings.total_steps(bags), 0, -steps):
        seeds = torch.empty(4, dtype=torch.int64).random_(generator=stream)
        order = torch.randperm(bags, generator=torch.Generator().manual_seed(int(seeds[1])))
        yield order.numpy()[: size * min(steps, left)].reshape(-1, size)


class Trainer(Stateful, Protocol):
    def learn(self, epoch: NDArray[np.int64], stepped: Callable[[], None]) -> NDArray[np.float32]:
        """Take a step for each row of bag indices, and return the (C, bags) logits that it saw."""

    def validate(self) -> NDArray[np.float32]:
        """The (C, bags) outputs for the validation set."""


def _trainer(
    network: nn.Module,
    train: BagSource,
    val: BagSource,
    cells: Sequence[Cell],
    settings: Sgd,
    task: Task,
) -> Trainer:
    if not fused.covers(network, train, val, task):
        return PlainTrainer(network, train, val, StackedSgd(network, cells, settings, task))
    from bagbench.training.fused.trainer import FusedTrainer

    return FusedTrainer(network, cast(LoadedBags, train), cast(LoadedBags, val), cells, settings)


class PlainTrainer:
    """Any model on any device, by autograd."""

    def __init__(
        self, network: nn.Module, train: BagSource, val: BagSource, sgd: "StackedSgd"
    ) -> None:
        self._network, self._train, self._val = network, train, list(in_order(val))
        self._optimiser = sgd
        self._targets = torch.tensor(labels_of(train), dtype=torch.float32)

    def learn(self, epoch: NDArray[np.int64], stepped: Callable[[], None]) -> NDArray[np.float32]:
        self._network.train()
        outputs = []
        for bags, labels in zip(epoch, self._targets[torch.from_numpy(epoch)], strict=True):
            outputs.append(self._optimiser.step(self._train.batch(bags).with_labels(labels)))
            stepped()
        return torch.cat(outputs).T.cpu().numpy()

    def validate(self) -> NDArray[np.float32]:
        return bag_logits(self._network, self._val)

    def state_dict(self) -> list[Tensor]:
        return self._optimiser.state_dict()

    def load_state_dict(self, state: Sequence[Tensor]) -> None:
        self._optimiser.load_state_dict(state)


class StackedSgd:
    """SGD with momentum in which each cell has its own rate, penalty and gradient clipping.

    Nothing is ever summed across cells but the loss, whose gradient separates again. So a cell
    that turns NaN touches no other.
    """

    def __init__(self, model: nn.Module, cells: Sequence[Cell], settings: Sgd, task: Task) -> None:
        self._model, self._settings, self._task = model, settings, task
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._weights = [p.detach().view(len(cells), -1) for p in self._parameters]  # (C, P) each
        self._velocities = [torch.zeros_like(weight) for weight in self._weights]
        self._totals = [torch.empty_like(weight) for weight in self._weights]
        self._lr, self._penalty = (
            self._weights[0].new_tensor([[cell[axis]] for cell in cells])
            for axis in ("lr", "penalty")
        )

    def state_dict(self) -> list[Tensor]:
        return self._velocities

    def load_state_dict(self, state: Sequence[Tensor]) -> None:
        for velocity, saved in zip(self._velocities, state, strict=True):
            velocity.copy_(saved)

    def step(self, batch: Batch) -> Tensor:
        """Learn from a labelled batch, and return the (B, C) logits from before the step."""
        assert batch.labels is not None
        output = run(self._model, batch)
        loss = self._task.loss(output.logits, batch.labels[:, None], "sum")
        loss = loss / len(batch) + (0 if output.aux_loss is None else output.aux_loss.sum())
        self._descend(torch.autograd.grad(loss, self._parameters, materialize_grads=True))
        return output.logits.detach()

    def _descend(self, gradients: Sequence[Tensor]) -> None:
        l1 = self._settings.penalty_norm == "l1"
        # The penalty, (λ/2)·Σ|θ| or (λ/2)·Σθ², is part of the loss, so it is clipped with the rest.
        strength = self._penalty / 2 if l1 else self._penalty
        totals = self._totals
        for gradient, weight, total in zip(gradients, self._weights, totals, strict=True):
            slope = torch.sign(weight, out=total) if l1 else weight
            torch.addcmul(gradient.reshape(weight.shape), slope, strength, out=total)
        norms = torch.stack([torch.linalg.vector_norm(total, dim=1) for total in totals], 1)
        norm = torch.linalg.vector_norm(norms, dim=1, keepdim=True)
        shrink = (self._settings.clip / (norm + 1e-6)).clamp_(max=1)  # as clip_grad_norm_ does
        for weight, velocity, total in zip(self._weights, self._velocities, totals, strict=True):
            velocity.mul_(self._settings.momentum).addcmul_(total, shrink)
            weight.addcmul_(velocity, self._lr, value=-1)


def _summarised(model: nn.Module, bags: BagSource) -> BagSource:
    """Pool once, before training, for a model whose pooling has no weights."""
    if not isinstance(model, Stack):
        return bags
    parts = []
    for batch in in_order(bags):
        if (summary := model.summarise(batch)) is batch:
            return bags
        parts.append(summary)
    sizes = torch.cat([part.sizes for part in parts]).numpy()
    return LoadedBags(torch.cat([part.features for part in parts]), sizes, None, bags.labels)
