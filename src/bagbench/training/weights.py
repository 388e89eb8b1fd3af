"""Trained weights on disk: safetensors, with what it takes to build the model again."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from bagbench.config.registry import ModelSpec, is_own
from bagbench.io.atomic import StrPath, write_bytes
from bagbench.io.errors import InputError, suggest
from bagbench.io.formats import KEY, check_stamp, stamp
from bagbench.models.build import build
from bagbench.models.standardise import standardise_like
from bagbench.tasks import Task, task_of

# What these models were when format 1 was written, before they had the options.
_OPTIONS_IN_FORMAT_1 = {"dsmil": {"query_layers": 1}, "transmil_nystrom": {"value_kernel": 0}}


@dataclass(frozen=True)
class Weights:
    spec: ModelSpec
    width: int
    states: Mapping[str, Mapping[str, Tensor]]  # by cell name
    details: Mapping[str, Any]  # anything else worth keeping, as JSON
    task: Task  # as it was fitted to the training labels

    def model(self, cell: str | None = None) -> nn.Module:
        """One cell's model, on the CPU and ready to predict. `cell` may be left out if alone."""
        if cell is None and len(self.states) == 1:
            (cell,) = self.states
        if cell is None or cell not in self.states:
            raise InputError(f"name one of the trained cells. {suggest(cell or '', self.states)}")
        with torch.random.fork_rng([]):
            model = build(self.spec, self.width, task=self.task)
        standardise_like(model, self.states[cell])
        model.load_state_dict(self.states[cell])
        return model.eval()


def write_weights(path: StrPath, weights: Weights) -> None:
    write_bytes(path, weights_bytes(weights))


def weights_bytes(weights: Weights) -> bytes:
    tensors = {
        f"{cell}/{name}": value.cpu().contiguous()
        for cell, state in weights.states.items()
        for name, value in state.items()
    }
    header = {
        "model": weights.spec.name,
        "options": dict(weights.spec.resolved().options),
        "width": weights.width,
        "details": dict(weights.details),
        "task": weights.task.stored(),
    }
    digest = _digest(json.loads(stamp("weights", **header)[KEY]), tensors)
    return save(tensors, stamp("weights", **header, sha256=digest))


def read_weights(path: StrPath, trusted: Collection[str] = ()) -> Weights:
    """Building a user's model runs its module, so a file may name only one that is `trusted`."""
    try:
        with safe_open(path, "pt") as file:
            header = check_stamp(path, (file.metadata() or {}).get(KEY), "weights")
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no dict)
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{path}: cannot be read as safetensors ({error}). Give a .safetensors file of "
            "weights that bagbench wrote. If this is one, copy it again, or ask the workflow for "
            "it with --force."
        ) from error
    digest = header.pop("sha256", None)  # formats 1 and 2 have none
    if (digest or header["version"] >= 3) and digest != _digest(header, tensors):
        raise InputError(
            f"{path}: these weights do not match their digest, so the file is damaged or was "
            "edited. Copy it again, or ask the workflow for it with --force."
        )
    states: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        cell, name = key.split("/", 1)
        states.setdefault(cell, {})[name] = tensor
    implied = _OPTIONS_IN_FORMAT_1.get(header["model"], {}) if header["version"] == 1 else {}
    spec = ModelSpec(header["model"], {**implied, **header["options"]})
    if is_own(spec.name) and spec.name not in trusted:
        raise InputError(
            f"{path}: these weights are of {spec.name!r}, and loading them would run that module's "
            "code. If you trust it, name the model: among the config's `models`, or as "
            "`load_model(path, model=...)`."
        )
    return Weights(
        spec, header["width"], states, header["details"], task_of(header["details"] | header)
    )


def _digest(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the header, and of each tensor's name, type, shape and bytes."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode())
        flat = tensor.flatten().clone(memory_format=torch.contiguous_format)
        digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()
