"""Fits a model that fits itself, under either protocol."""

from dataclasses import replace

from bagbench.bags.batch import BagSource, in_order
from bagbench.bags.store import labels_of
from bagbench.config.registry import ModelSpec
from bagbench.io.errors import InputError
from bagbench.models.build import build
from bagbench.models.interface import Resumable, SelfFitting, Stages
from bagbench.models.per_class import FittedCopies
from bagbench.tasks import Task
from bagbench.training.checkpoint import Checkpoint
from bagbench.training.faults import not_finite
from bagbench.training.history import Criterion
from bagbench.training.predict import validate
from bagbench.training.seeding import seeded
from bagbench.training.tracker import FitResult, Tracker


def fit_directly(
    spec: ModelSpec,
    train: BagSource,
    val: BagSource,
    criterion: Criterion,
    seed: int,
    task: Task,
    checkpoint: Checkpoint | None = None,
) -> FitResult:
    """The result has one cell and one epoch, measured as the task measures validation bags."""
    with seeded(seed, train.device):
        model = build(spec, train.width, task=task).to(train.device)
        assert isinstance(model, SelfFitting)
        if checkpoint and isinstance(model, Resumable):
            stages = Stages()
            with seeded(seed, train.device):  # it draws its random numbers again from the start
                checkpoint.follow(train.device, stages)
            stages.changed = checkpoint.save_if_due
            model.fit_in_stages(train, val, stages)
        else:
            model.fit(train, val)
        tracker = Tracker(model, [{}], criterion)
        tracker.record(0, validate(model, in_order(val), labels_of(val), task))
    if tracker.all_diverged:
        raise not_finite(spec, "logits for the validation bags")
    result = tracker.result(spec, train.width, task)
    if finding := finding_of(model, spec.name):
        return replace(result, weights=replace(result.weights, details={"finding": finding}))
    return result


def finding_of(model: SelfFitting, name: str) -> str:
    """What the model found, as one line of printable text, for terminals, tables and pages."""
    if isinstance(model, FittedCopies):
        found = [finding_of(copy, name) for copy in model.copies if isinstance(copy, SelfFitting)]
        classes = zip(model.task.names, found, strict=True)
        text: object = " ".join(f"Class '{label}': {own}" for label, own in classes if own)
    else:
        text = model.finding()
    if not isinstance(text, str):
        raise InputError(f'{name}: `finding` returned a {type(text).__name__}. Return text, or "".')
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
