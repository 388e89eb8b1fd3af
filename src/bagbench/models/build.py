"""From a model's name and options to a module."""

from importlib import import_module

from torch import nn

from bagbench.config.registry import ModelSpec, entry, is_own
from bagbench.models import per_class
from bagbench.models.external import own
from bagbench.tasks import TWO_CLASSES, Task


def build(spec: ModelSpec, width: int, cells: int = 1, *, task: Task) -> nn.Module:
    """A new model for `width` features, initialised from torch's global generator.

    One that has a single output serves more than two classes as a copy for each.
    """
    model = entry(spec.name)
    if cells > 1 and (task.outputs > 1 or not model.stacks):
        raise ValueError(f"{spec.name} holds one cell, not {cells}")
    if task.outputs == 1 or model.takes_task or own.takes_outputs(spec):
        return _build(spec, width, cells, task)
    if model.stacks:
        return per_class.Cells(_build(spec, width, task.outputs, TWO_CLASSES), task)
    copies = [_build(spec, width, 1, TWO_CLASSES) for _ in task.names]
    return (per_class.FittedCopies if model.fits_itself else per_class.Copies)(copies, task)


def _build(spec: ModelSpec, width: int, cells: int, task: Task) -> nn.Module:
    model = entry(spec.name)
    shape = (width, cells) if model.stacks else (width,)
    if is_own(spec.name):
        return own.build(spec, shape, task)
    cls = getattr(import_module(f"bagbench.models.{model.module}"), model.cls)
    extra = {"task": task} if model.takes_task else {}
    built: nn.Module = cls(*shape, **model.fixed, **extra, **spec.resolved().options)
    return built
