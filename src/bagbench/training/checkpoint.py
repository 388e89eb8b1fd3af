"""Lets a long fit resume from its last saved epoch, with the same result as if uninterrupted."""

import logging
import time
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, Protocol

import torch

from bagbench.io.atomic import write_bytes

_VERSION = 2
_DIGEST_BYTES = 32  # a file is the SHA-256 of what `torch.save` wrote, and then that content
_log = logging.getLogger(__name__)


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoint:
    """A file of training state. `key` stands for the settings, code and data that made it.

    Without a `path` it does nothing.
    """

    def __init__(self, path: Path | None = None, key: str = "", interval: float = 0) -> None:
        self._path, self._key, self._interval = path, f"{_VERSION} {key}", interval
        self._parts: tuple[Stateful, ...] = ()
        self._device = torch.device("cpu")
        self._saved = time.monotonic()

    def follow(self, device: torch.device, *parts: Stateful) -> None:
        """Name what is to be saved, and restore it if this very fit has saved it before."""
        self._device, self._parts = device, parts
        if self._path is None or not self._path.exists():
            return
        stored = self._path.read_bytes()
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest != sha256(content).digest():
            _log.warning("%s is damaged, so the fit starts afresh.", self._path)
            return
        saved = torch.load(BytesIO(content), map_location="cpu", weights_only=True)
        if saved["key"] != self._key:
            return
        for part, state in zip(parts, saved["parts"], strict=True):
            part.load_state_dict(state)
        torch.set_rng_state(saved["random"])
        if device.type == "cuda" and saved["cuda_random"] is not None:
            torch.cuda.set_rng_state(saved["cuda_random"], device)
        _log.info("Resumed from %s.", self._path)

    def save_if_due(self) -> None:
        """Call this between epochs."""
        if self._path is None or time.monotonic() - self._saved < self._interval:
            return
        on_gpu = self._device.type == "cuda"
        state = {
            "key": self._key,
            "parts": [part.state_dict() for part in self._parts],
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(self._device) if on_gpu else None,
        }
        content = BytesIO()  # torch would report a full disk as a RuntimeError
        torch.save(state, content)
        write_bytes(self._path, sha256(content.getvalue()).digest() + content.getvalue())
        self._saved = time.monotonic()
