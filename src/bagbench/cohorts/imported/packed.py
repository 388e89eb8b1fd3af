"""The files of Harvey et al.: all the scans of a split, end to end, as `X`, `lengths` and `y`."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from bagbench.cohorts.imported.arrays import Imported, load_tensors
from bagbench.io.errors import InputError
from bagbench.wsi.faults import system_faults


def read_scans(files: Iterable[str]) -> Iterator[tuple[list[str], list[float], Imported]]:
    """For each scan: its id and its row of `y`, its slices' labels if any, and its bag."""
    for file in files:
        try:
            with system_faults(file):
                yield from _scans_in(file)
        except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
            raise InputError(
                f"{file}: {error}. Save a dictionary of tensors or lists: `X` with a row for each "
                "slice, `lengths` with each scan's number of slices, and `y` with its label."
            ) from None


def _scans_in(file: str) -> Iterator[tuple[list[str], list[float], Imported]]:
    import torch

    held = load_tensors(file, mmap=True)
    if not (isinstance(held, dict) and torch.is_tensor(held.get("X")) and "lengths" in held):
        raise ValueError("it lacks `lengths`, or a tensor `X`")
    x, lengths = held["X"].detach(), np.asarray(held["lengths"])
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.min() < 1:
        raise ValueError("`lengths` is no list of whole numbers above 0")
    if x.ndim != 2 or len(x) != lengths.sum():
        raise ValueError(f"`X` has the shape {tuple(x.shape)}, and `lengths` add to {sum(lengths)}")
    y, marks = (held.get(key, [[]] * len(lengths)) for key in ("y", "lengths_y"))
    if not len(y) == len(marks) == len(lengths):
        raise ValueError(f"`y` or `lengths_y` has other than {len(lengths)} rows, one for a scan")
    for index, features in enumerate(x.split(lengths.tolist())):
        label, own = (np.ravel(v[index]).astype(np.float32) for v in (y, marks))
        if len(own) not in (0, size := len(features)) or not np.isin(own, (0, 1)).all():
            raise ValueError(f"`lengths_y[{index}]` should hold a 0 or 1 for each of {size} slices")
        row = [f"{Path(file).stem}_{index:05}", *(str(v).removesuffix(".0") for v in label)]
        positions, settings = np.c_[np.arange(size), np.zeros(size)], {"scan_slices": size}
        yield row, own.tolist(), Imported(features.float().numpy(), positions, 1, settings)


def list_scans(files: Iterable[str]) -> list[Any]:
    """As `read_scans`, with a digest for each bag. Planning leaves torch to another process."""
    command = [sys.executable, "-P", "-m", __name__, *files]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(done.stderr.strip() or f"{command[-1]}: reading it needs more memory.")
    return list(json.loads(done.stdout))


if __name__ == "__main__":
    try:
        scans = read_scans(sys.argv[1:])
        print(json.dumps([(*s[:2], sha256(s[2].features.tobytes()).hexdigest()) for s in scans]))
    except InputError as fault:
        sys.exit(str(fault))
