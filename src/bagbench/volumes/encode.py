"""One scan to one bag, and that to runs of its slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import numpy as np

from bagbench.bags.store import Bags
from bagbench.io.progress import Progress
from bagbench.io.sources import Source, opening
from bagbench.volumes.scan import runs_of
from bagbench.volumes.slices import Slices, Slicing, open_scan, read_slices
from bagbench.wsi.faults import read_surely

if TYPE_CHECKING:
    from bagbench.wsi.encoder import Encoder

Files = Sequence[Sequence[Source]]
"""A scan's, for each of its sequences."""


def slices_of(files: Files, slicing: Slicing, is_stated: bool = True) -> Slices:
    """It raises `BadSlideError` for a fault of the scan's own."""

    def read() -> Slices:
        with opening() as opener:
            return read_slices([open_scan(own, opener) for own in files], slicing, is_stated)

    return read_surely(read, list(dict.fromkeys(file.path for own in files for file in own)))


def encode_scan(
    name: str, files: Files, slicing: Slicing, encoder: Encoder, is_stated: bool = True
) -> Bags:
    """A row for each slice. Its `x` is the slice's number, from 0 at the foot."""
    slicing = replace(slicing, size=encoder.input_size or slicing.size)
    slices = slices_of(files, slicing, is_stated)
    count, batch = len(slices.pixels), encoder.batch_size(slicing.size)
    pieces, progress = [], Progress(count, "slice")
    for start in range(0, count, batch):
        pieces.append(encoder(encoder.resized(slices.pixels[start : start + batch])))
        progress.advance(len(pieces[-1]))
    settings = {
        "encoder": encoder.identity,
        "scale": str(slicing),
        "slicing": asdict(slicing),
        "modality_is_evident": slices.is_evident,
        "scan": name,
        "scan_slices": count,
        "network": encoder.about,
        "precision": encoder.precision,
        "remarks": slices.remarks,
    }
    positions = np.stack([np.arange(count), np.zeros(count, np.int64)], axis=1)
    return Bags(
        [name], np.array([count]), np.concatenate(pieces), positions, 1.0, settings=settings
    )


def cut(scan: Bags, region: int | None) -> list[Bags]:
    """A whole scan's bag as the bags of its runs. Their slices keep their numbers."""
    assert scan.positions is not None
    return [
        replace(
            scan,
            ids=[name],
            sizes=np.array([len(run)]),
            features=scan.features[run],
            positions=scan.positions[run],
            settings={**scan.settings, "region": region},
        )
        for name, run in runs_of(scan.ids[0], len(scan.features), region).items()
    ]
