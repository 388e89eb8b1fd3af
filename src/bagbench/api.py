"""Training and prediction from Python, without Snakemake."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from torch import nn

from bagbench.atomic import StrPath
from bagbench.bags.batch import LoadedBags, in_order
from bagbench.bags.store import Bags, labels_of
from bagbench.config.messages import problems
from bagbench.config.synthetic import Grid, Sgd
from bagbench.errors import InputError
from bagbench.models.registry import ModelSpec, entry
from bagbench.training import sgd
from bagbench.training.predict import bag_logits
from bagbench.training.tracker import FitResult
from bagbench.training.weights import read_weights


def fit(
    model: str,
    train: Bags,
    val: Bags,
    *,
    grid: Mapping[str, Sequence[float]] | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    **protocol: Any,
) -> FitResult:
    """Train a model over a grid by the protocol of Harvey et al.

    `grid`, `options` and `protocol` (`epochs`, `steps`, `batch_size`, ...) are as in the config's
    `synthetic` section, with the published values as defaults. The result has the `history` of
    every cell, and gives the `best_model()` on `val`.
    """
    try:
        spec = ModelSpec(model, options or {}).resolved()
        cells, settings = Grid.model_validate(dict(grid or {})).cells(), Sgd(**protocol)
    except ValidationError as error:
        raise InputError(" ".join(problems(error))) from None
    for part, bags in {"training": train, "validation": val}.items():
        if set(labels_of(bags).tolist()) != {0, 1}:
            raise InputError(f"the {part} bags need labels of 0 and of 1, and no others.")
        if entry(model).needs_positions and bags.positions is None:
            raise InputError(f"{model} needs positions, and the {part} bags have none.")
    sources = LoadedBags.of(train, device), LoadedBags.of(val, device)
    return sgd.fit(spec, *sources, cells, settings, seed)


def load_model(path: StrPath, cell: str | None = None, *, model: str | None = None) -> nn.Module:
    """A trained model from a weights file. `cell` picks one of several, as in `lr0.1_penalty0`.

    A file never decides what is imported: for a model of your own, name it as `model`.
    """
    return read_weights(path, [model] if model else []).model(cell)


def predict(model: nn.Module, bags: Bags, device: str = "cpu") -> NDArray[np.float32]:
    """The log-odds that each bag is positive."""
    return bag_logits(model.to(device), in_order(LoadedBags.of(bags, device))).ravel()
