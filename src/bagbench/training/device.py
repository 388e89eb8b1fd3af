"""Where a job runs its model."""

import logging
import os
import platform
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from filelock import BaseFileLock, FileLock, Timeout

from bagbench.io.errors import InputError
from bagbench.io.heap import keep_freed_memory

_OTHER_BUILD = (
    "Install another build of torch: see Older drivers and cards in docs/how-to/cluster.md."
)

_log = logging.getLogger(__name__)
_held: list[BaseFileLock] = []  # until the process ends, however it ends


class _UnusableError(Exception):
    """Why torch cannot compute on a GPU here, and what to do about it."""


def claim_device(setting: str, threads: int, tf32: bool = False) -> torch.device:
    """Set this process up for a job, and resolve `fit.device`. A job has its GPU to itself.

    `auto` falls back to the CPU only if the job was given no GPU, which would be held idle.
    """
    torch.set_flush_denormal(True)  # strong penalties breed denormal numbers, which are slow
    torch.set_num_threads(threads)
    # Left alone, torch allows TF32 in cuDNN's convolutions, and not in products.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    keep_freed_memory()
    if setting == "cpu":
        return torch.device("cpu")
    try:
        return _claim_gpu()
    except _UnusableError as error:
        if asked := "fit.device is 'cuda'" if setting == "cuda" else _given_gpu():
            raise InputError(
                f"{asked}, but torch finds no GPU that it can use on {platform.node()}: {error} "
                "Or set fit.device to 'cpu', so that no job asks for one."
            ) from None
        if shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
            _log.warning("This job runs on the CPU, though there seems to be a GPU: %s", error)
    return torch.device("cpu")


def holds_gpu() -> bool:
    return bool(_held)


def _given_gpu() -> str | None:
    """Who has set a GPU aside for this job, in words."""
    if any(os.environ.get(name) for name in ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")):
        return "Slurm gave this job a GPU"
    if os.environ.get("BAGBENCH_GPUS"):
        return "The `gpu` profile gave this job a GPU"
    # Other schedulers set only this. Older Slurms write NoDevFiles for no GPU.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if re.match(r"\s*(\d|GPU-|MIG-)", visible):
        return f"CUDA_VISIBLE_DEVICES={visible} gives this job a GPU"
    return None


def _claim_gpu() -> torch.device:
    names = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if any(name.startswith("MIG-") for name in names):
        # CUDA may show a process only one MIG slice, so a job must choose before CUDA starts.
        uuids = [name.removeprefix("GPU-").replace("/", "_") for name in names]
        os.environ["CUDA_VISIBLE_DEVICES"] = names[claim_one(uuids)]
        index = _supported_gpus()[0]
    else:
        gpus = _supported_gpus()
        index = gpus[claim_one([str(torch.cuda.get_device_properties(gpu).uuid) for gpu in gpus])]
    try:  # torch calls a GPU available without having run anything on it
        torch.cuda.set_device(index)
        torch.ones(1, device=torch.device("cuda", index)).add(1).item()
    except RuntimeError as error:
        _held.pop().release()
        fix = "Check with nvidia-smi that it works and is free."
        if "no kernel image" in str(error):
            fix = f"torch {torch.__version__} was not built for it. {_OTHER_BUILD}"
        name = torch.cuda.get_device_properties(index).name
        raise _UnusableError(f"the {name} fails a first sum ({_gist(error)}). {fix}") from None
    return torch.device("cuda", index)


def _supported_gpus() -> list[int]:
    """The visible GPUs, but for those older than any that this torch has code for."""
    with warnings.catch_warnings(action="ignore"):  # torch's own, about the same faults
        if not torch.cuda.is_available():
            raise _UnusableError(_why_unavailable())
        try:
            cards = list(map(torch.cuda.get_device_properties, range(torch.cuda.device_count())))
        except RuntimeError:
            raise _UnusableError(_why_unavailable()) from None
    oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if gpus := [gpu for gpu, card in enumerate(cards) if 10 * card.major + card.minor >= oldest]:
        return gpus
    raise _UnusableError(
        f"the {cards[0].name} is too old. It has compute capability {cards[0].major}."
        f"{cards[0].minor}, and torch {torch.__version__} needs {oldest / 10}. {_OTHER_BUILD}"
    )


def _why_unavailable() -> str:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a build for the CPU only. {_OTHER_BUILD}"
    cause = "CUDA lists no device"
    try:
        torch.cuda.init()  # it raises what `is_available` keeps to itself
    except RuntimeError as error:
        if found := re.search(r"too old \(found version (\d+)", str(error)):
            major, minor = divmod(int(found[1]) // 10, 100)
            return (
                f"the NVIDIA driver is too old. It supports CUDA {major}.{minor}, and torch "
                f"{torch.__version__} needs CUDA {torch.version.cuda}. {_OTHER_BUILD}"
            )
        cause = _gist(error)
    return f"{cause}. Check that nvidia-smi shows a GPU there, and CUDA_VISIBLE_DEVICES."


def _gist(error: Exception) -> str:
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")


def claim_one(devices: Sequence[str]) -> int:
    """Lock the first of these devices that no other job of this user holds, waiting if need be.

    On one machine Snakemake only counts GPUs, and does not say which one a job is to take.
    """
    folder = Path(tempfile.gettempdir(), f"bagbench-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    waiting = False
    while True:
        for index, device in enumerate(devices):
            lock = FileLock(folder / f"{device}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            _held.append(lock)
            return index
        if not waiting:
            _log.info("Waiting for a GPU that another job holds.")
        waiting = True
        time.sleep(0.2)
