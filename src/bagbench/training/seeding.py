"""Random streams that a fit has to itself."""

# ruff: noqa: NPY002

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators for a block, and give the caller's back afterwards."""
    state = np.random.get_state()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        seed_numpy(seed, 0)
        yield
    np.random.set_state(state)


def seed_numpy(seed: int, epoch: int) -> None:
    """Others' models may draw from numpy's generator, which no checkpoint holds."""
    np.random.seed([seed % 2**32, epoch])
