"""Checks what a caller passes, and words each fault as an `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from pydantic import ValidationError

from bagbench.bags.batch import LoadedBags
from bagbench.bags.store import Bags
from bagbench.config.messages import problems
from bagbench.config.registry import entry
from bagbench.io.errors import InputError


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


def load_bags(bags: Bags, model: str | None, width: int, device: str) -> LoadedBags:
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
    patch_labels = model is not None and entry(model).told_patch_labels
    return LoadedBags.of(replace(bags, features=features), device_named(device), patch_labels)
