"""Training and prediction from Python, without Snakemake."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from torch import nn

from bagbench.bags.batch import LoadedBags, in_order
from bagbench.bags.store import Bags, labels_of, require_bags
from bagbench.config.messages import problems
from bagbench.config.registry import ModelSpec, entry, require_task
from bagbench.config.synthetic import Grid, Sgd
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError, suggest
from bagbench.tasks import KINDS, TWO_CLASSES, Task
from bagbench.training import sgd
from bagbench.training.direct import fit_directly
from bagbench.training.history import VAL_LOSS
from bagbench.training.predict import bag_logits
from bagbench.training.tracker import FitResult
from bagbench.training.weights import read_weights, trained_as


@contextmanager
def checked() -> Iterator[None]:
    """Word a fault in keyword settings as one in a config is worded."""
    try:
        yield
    except ValidationError as error:
        raise InputError(" ".join(problems(error))) from None


def device_named(device: str) -> torch.device:
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("torch finds no GPU here. Use device='cpu'.")
    return torch.device(device)


def fit(
    model: str,
    train: Bags,
    val: Bags,
    *,
    grid: Mapping[str, Sequence[float]] | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    task: str | None = None,
    groups: ArrayLike | None = None,
    **protocol: Any,
) -> FitResult:
    """Train a model over a grid by the protocol of Harvey et al.

    `grid`, `options` and `protocol` (`epochs`, `steps`, `batch_size`, ...) are as in the config's
    `synthetic` section, with the published values as defaults. The result has the `history` of
    every cell, and gives the `best_model()` on `val`.

    Models that fit themselves also take a `task`: `classes` for labels 0, 1, ..., `regression`, or
    `survival` for rows of a time and 1 for the event. `groups` has each training bag's patient,
    and then, if they are known, each validation bag's.
    """
    with checked():
        spec = ModelSpec(model, options or {}).resolved()
        cells, settings = Grid.model_validate(dict(grid or {})).cells(), Sgd(**protocol)
    require_bags(train)
    require_bags(val)
    kind = _task(task, {"training": labels_of(train), "validation": labels_of(val)})
    width = train.features.shape[1]
    first, second = _loaded(train, model, width, device), _loaded(val, model, width, device)
    if kind.has_classes:
        first, second = (replace(s, labels=labels_of(s).astype(int)) for s in (first, second))
    if groups is not None:
        if np.shape(groups) not in ((len(train),), (len(train) + len(val),)):
            raise InputError(
                f"`groups` needs a value for each of the {len(train)} training bags, which those "
                f"of the {len(val)} validation bags may follow."
            )
        own, more = np.split(np.asarray(groups, str), [len(train)])
        first, second = (
            replace(first, groups=own),
            replace(second, groups=more if more.size else None),
        )
    if kind.has_negatives:
        return sgd.fit(spec, first, second, cells, settings, seed, task=kind)
    require_task([model], kind, "this task")
    if not entry(model).fits_itself:
        raise InputError(
            f"`fit` trains {model} on two classes only. Use `fit_slides`, or the model `auto`."
        )
    return fit_directly(spec, first, second, VAL_LOSS, seed, kind)


def _task(name: str | None, parts: Mapping[str, NDArray[Any]]) -> Task:
    """The task of that name, if each part's labels suit it."""
    if name is not None and name not in KINDS:
        raise InputError(f"there is no task '{name}'. {suggest(name, KINDS)}")
    task = KINDS[name].of(parts["training"]) if name else TWO_CLASSES
    for part, labels in parts.items():
        if need := task.unmet(labels):
            other = "" if name else " For other labels, name their `task`."
            raise InputError(f"the {part} bags need {need}.{other}")
    return task


def load_model(path: StrPath, cell: str | None = None, *, model: str | None = None) -> nn.Module:
    """A trained model from a weights file. `cell` picks one of several, as in `lr0.1_penalty0`.

    A file never decides what is imported: for a model of your own, name it as `model`.
    """
    return read_weights(path, [model] if model else []).model(cell)


def predict(model: nn.Module, bags: Bags, device: str = "cpu") -> NDArray[Any]:
    """Each bag's output: for two classes the log-odds, and otherwise as the model's task has it."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"`predict` takes a model, and was given a {type(model).__name__}. Give what "
            "`load_model` or `best_model()` returns. What `fit_slides` returns has its own "
            "`predict`."
        )
    require_bags(bags)
    name, width, task = trained_as(model) or (None, bags.features.shape[1], TWO_CLASSES)
    source = _loaded(bags, name, width, device)
    outputs = task.natural(bag_logits(model.to(device), in_order(source)))
    return outputs[0] if task.outputs > 1 else outputs.ravel()


def _loaded(bags: Bags, model: str | None, width: int, device: str) -> LoadedBags:
    if bags.features.shape[1] != width:
        raise InputError(
            f"these bags have {bags.features.shape[1]} features, and the training bags {width}. "
            "Make both in the same way."
        )
    if model and entry(model).needs_positions and bags.positions is None:
        raise InputError(f"{model} needs positions. Give the bags some, or use another model.")
    if not np.isfinite(bags.features).all():
        raise InputError("some features are NaN or infinite. Remove those instances.")
    features = np.require(bags.features, np.float32, ["C", "W"])
    told = model is not None and entry(model).told_patch_labels
    return LoadedBags.of(replace(bags, features=features), device_named(device), told)
