"""Where a job runs its model."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bagbench.errors import InputError


def claim_device(setting: str, threads: int) -> torch.device:
    """Set this process up for a job, and resolve `fit.device`."""
    torch.set_flush_denormal(True)  # strong penalties breed denormal numbers, which are slow
    torch.set_num_threads(threads)
    if setting == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if setting == "cuda":
        raise InputError(
            "fit.device is 'cuda', but torch finds no GPU here. Run on a machine with one, or set "
            "fit.device to 'cpu' or 'auto'."
        )
    return torch.device("cpu")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a block, and give the caller's back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
