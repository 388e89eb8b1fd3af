"""A shard of tiles to its features. Each tile's picture is kept too, so it is read only once."""

from __future__ import annotations

import gzip
import hashlib
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from io import BytesIO
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from bagbench.cohorts.inventory import Source
from bagbench.cohorts.tiles.listing import read_tile
from bagbench.cohorts.tiles.pool import Tile
from bagbench.io.ahead import map_ahead
from bagbench.io.atomic import StrPath, atomic_path
from bagbench.io.errors import InputError
from bagbench.io.formats import write_frame
from bagbench.io.progress import Progress
from bagbench.io.sources import opening
from bagbench.wsi.faults import system_faults

if TYPE_CHECKING:
    from bagbench.wsi.encoder import Encoder

_Pictured = tuple[Tile, Image.Image]


def unpack(source: Source, path: StrPath) -> None:
    """Write a gzipped or zipped HDF5 file out plain."""
    with atomic_path(path) as unfinished, unfinished.open("wb") as target:
        try:
            with source.open() as packed:
                gzipped = str(source).lower().endswith(".gz")
                shutil.copyfileobj(gzip.open(packed) if gzipped else packed, target)  # noqa: SIM115
        except (gzip.BadGzipFile, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{source}: it is damaged ({error}). Download it again.") from None


def encode_tiles(
    path: StrPath,
    tiles: Sequence[Tile],
    unpacked: Mapping[str, str],
    encoder: Encoder,
    readers: int = 1,
) -> None:
    """`unpacked` has the plain copy of each packed HDF5 file, by its checksum."""
    rows: list[dict[str, Any]] = []
    progress = Progress(len(tiles), "tile")
    for size, run in groupby(_pictures(tiles, unpacked), lambda pair: pair[1] and pair[1].size):
        if not size:
            rows += [{"patch": tile.id, "width": 0, "height": 0} for tile, _ in run]
            continue
        shown = (encoder.input_size,) * 2 if encoder.input_size else size
        sound = ((tile, picture) for tile, picture in run if picture)
        batches = _batched(sound, encoder.batch_size(max(shown)))
        for described, pixels in map_ahead(partial(_prepared, encoder, shown), batches, readers):
            for row, features in zip(described, encoder(pixels), strict=True):
                rows.append({**row, "features": features})
            progress.advance(len(pixels))
    columns = ["patch", "width", "height", "pixels", "jpeg", "features"]
    write_frame(path, pd.DataFrame(rows, columns=columns), "tiles", {"encoder": encoder.identity})


def _batched(pictures: Iterator[_Pictured], size: int) -> Iterator[list[_Pictured]]:
    while batch := list(islice(pictures, size)):
        yield batch


def _prepared(
    encoder: Encoder, size: tuple[int, int], batch: Sequence[_Pictured]
) -> tuple[list[dict[str, Any]], NDArray[np.uint8]]:
    """The tiles' rows, without features, and their pixels as the encoder takes them."""
    pixels = np.stack([np.asarray(picture.resize(size)) for _, picture in batch])
    rows = [{"patch": tile.id, **_described(picture)} for tile, picture in batch]
    return rows, encoder.resized(pixels)


def _described(picture: Image.Image) -> dict[str, Any]:
    picture.save(jpeg := BytesIO(), "JPEG", quality=90)
    return {
        "width": picture.width,
        "height": picture.height,
        "pixels": hashlib.sha256(picture.tobytes()).hexdigest()[:24],
        "jpeg": jpeg.getvalue(),
    }


def _pictures(
    tiles: Sequence[Tile], unpacked: Mapping[str, str]
) -> Iterator[tuple[Tile, Image.Image | None]]:
    with opening() as opener:
        for (source, checksum), run in groupby(tiles, lambda tile: (tile.source, tile.checksum)):
            members = list(run)
            if members[0].row is None:
                yield from ((tile, read_tile(source, opener)) for tile in members)
                continue
            try:
                with (
                    system_faults(source.path),
                    h5py.File(unpacked.get(checksum, source.path)) as arrays,
                ):
                    if len(patches := arrays["x"]) != members[0].rows:
                        raise IndexError(f"it has {len(patches)} for {members[0].rows}")
                    yield from ((tile, Image.fromarray(patches[tile.row])) for tile in members)
            except (OSError, KeyError, IndexError, TypeError) as error:
                raise InputError(
                    f"{source}: `x` should hold an 8-bit RGB patch for each label ({error}). "
                    "Download the part's two files again."
                ) from None
