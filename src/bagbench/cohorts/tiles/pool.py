"""A pool of tiles, and the few large shards in which it is encoded."""

import hashlib
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bagbench.cohorts.inventory import Inventory, Source

_SHARD_TILES, _MOST_SHARDS = 4096, 16


class Tile(NamedTuple):
    id: str
    group: str  # the tiles of a group are encoded in one job
    source: Source
    checksum: str
    label: int | None = None
    part: str = ""  # train, val or test, in a pool that bags are composed from
    row: int | None = None  # in an HDF5 file
    rows: int = 0  # that the file should have


class Place(NamedTuple):
    """A tile in a bag."""

    slide_id: str
    x: int
    y: int
    patch: str
    label: int | None
    step: float


@dataclass(frozen=True)
class TileCohort:
    inventory: Inventory
    tiles: Sequence[Tile]
    places: Sequence[Place] = ()  # none if the bags are composed, which takes the pixels
    left_out: Sequence[tuple[str, str]] = ()  # each tile's name, and the reason

    @cached_property
    def shards(self) -> dict[str, list[Tile]]:
        """The tiles of each shard. Shards are named by content, so cohorts of one pool share them.

        A group's name decides its shard, so adding a slide encodes only one shard again.
        """
        wanted = 2 ** math.ceil(math.log2(max(1, len(self.tiles) / _SHARD_TILES)))
        dealt = defaultdict(list)
        for tile in self.tiles:
            dealt[zlib.crc32(ascii(tile.group).encode()) % min(wanted, _MOST_SHARDS)].append(tile)
        return {
            digest(sorted((tile.id, tile.checksum) for tile in tiles)): tiles
            for _, tiles in sorted(dealt.items())
        }

    @cached_property
    def layout(self) -> str:
        """A digest of all that decides the bags, beside the shards and the settings."""
        return digest(
            [*((t.id, t.label, t.part) for t in self.tiles), *self.places, *self.left_out]
        )


def digest(rows: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(ascii, rows)).encode()).hexdigest()[:16]
