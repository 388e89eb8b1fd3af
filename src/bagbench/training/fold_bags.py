"""The bags that a fold's file stands for."""

from pathlib import Path

import torch

from bagbench.atomic import StrPath
from bagbench.bags.stream import StreamedBags
from bagbench.formats import read_frame


def bags_folder(fold: StrPath) -> Path:
    return Path(fold).parents[1] / "bags"


def stream_fold(
    fold: StrPath, device: torch.device, cache_bytes: float
) -> tuple[StreamedBags, StreamedBags]:
    """The training and validation bags, which share the cache by their numbers."""
    slides = read_frame(fold, "fold")[0]
    parts = [slides[slides["part"] == part] for part in ("train", "val")]
    per_slide = cache_bytes / sum(map(len, parts))
    train, val = (
        StreamedBags.of(bags_folder(fold), part, device, per_slide * len(part)) for part in parts
    )
    return train, val
