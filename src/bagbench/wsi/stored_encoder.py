"""What a stored encoder says of itself. It takes no torch to read that."""

import hashlib
import json
from typing import Any

from safetensors import safe_open

from bagbench.io.atomic import StrPath
from bagbench.io.formats import KEY, check_stamp


def is_cut(name: str, truncate: bool | None) -> bool:
    """Whether the network ends after its third stage."""
    return name.partition(".")[0] == "resnet50" if truncate is None else truncate


def read_about(path: StrPath) -> dict[str, Any]:
    with safe_open(path, "np") as file:
        return check_stamp(path, (file.metadata() or {}).get(KEY), "encoder")


def identity_of(about: dict[str, Any]) -> str:
    """How bags name the encoder that made them."""
    cut = " to stage 3" if about["truncate"] else ""
    identity = f"{about['name']}{cut}, weights {about['sha256'][:12]}"
    if not about.get("altered"):
        return identity
    recipe = json.dumps(
        [about[key] for key in ("options", "mean", "std", "pool", "code")], sort_keys=True
    )
    return f"{identity}, recipe {hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
