"""A TIFF's JPEG tiles, decoded and cut without OpenSlide, wherever that gives its very pixels.

OpenSlide spends several times as long on compositing a tile as on decoding it. When a read starts
on a whole pixel of a level, that compositing is a copy. Whatever is in doubt, be it a missing or
damaged tile or an unusual one, is left to OpenSlide, which also words the errors.
"""

import os
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import FileIO
from itertools import product
from threading import Lock
from typing import NamedTuple

import numpy as np
import openslide
import simplejpeg
import tifffile
from numpy.typing import NDArray

from bagbench.io.atomic import StrPath
from bagbench.wsi.formats import DAMAGE, open_tiff

_CACHE_BYTES = 192 * 2**20  # a row of tiles across the widest slide, so none is decoded twice
_LARGEST_TILE = 2048**2  # pixels
_VENDORS = ("aperio", "generic-tiff", "philips")  # their tiles lie side by side from (0, 0)
_COLOURS: dict[int, str] = {tifffile.PHOTOMETRIC.RGB: "RGB", tifffile.PHOTOMETRIC.YCBCR: "YCbCr"}
_START, _END = b"\xff\xd8", b"\xff\xd9"
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # its last byte is 0 for RGB, 1 for YCbCr
_CONTRAST = 32  # in every channel, of a tile that would show a difference between two decoders

_Key = tuple[int, int, int]  # level, row, column


class Window(NamedTuple):
    """A read, in OpenSlide's terms."""

    left: int  # level-0 pixels
    top: int
    level: int
    width: int  # the level's pixels
    height: int


@dataclass
class _Level:
    downsample: int
    shape: tuple[int, int]  # height and width, without the tiles' padding
    tile: tuple[int, int]
    offsets: NDArray[np.int64]  # (rows, columns)
    lengths: NDArray[np.int64]
    colours: str
    opening: bytes  # what makes a tile a whole JPEG: its colour space and the shared tables
    agrees: bool | None = None  # with OpenSlide; None until a tile has shown it


@dataclass
class _Tile:
    size: int  # bytes
    decoding: Lock = field(default_factory=Lock)
    tried: bool = False
    pixels: NDArray[np.uint8] | None = None


class JpegTiles:
    """The tiles of an open slide. Threads share one cache, and no two decode the same tile."""

    def __init__(self, path: StrPath, slide: openslide.AbstractSlide) -> None:
        self._path, self._slide = path, slide
        self._levels: dict[int, _Level] | None = None  # listed at the first read
        self._file: FileIO | None = None
        self._cache: OrderedDict[_Key, _Tile] = OrderedDict()
        self._held, self._lock = 0, Lock()

    def close(self) -> None:
        self._levels, self._held = {}, 0
        self._cache.clear()
        if self._file is not None:
            self._file.close()

    def fill(self, window: Window, into: NDArray[np.uint8]) -> bool:
        """Put the window's RGB into `into`, with white beyond the slide, or say that it cannot."""
        if (level := self._level_of(window)) is None:
            return False
        top, left = window.top // level.downsample, window.left // level.downsample
        if top + window.height > level.shape[0] or left + window.width > level.shape[1]:
            into[:] = 255
        keys = list(_keys(level, window))
        if not all(level.lengths[key[1:]] for key in keys):
            return False
        for key in keys:
            if (pixels := self._tile(level, key)) is None:
                return False
            y, x = key[1] * level.tile[0] - top, key[2] * level.tile[1] - left
            part = pixels[max(0, -y) : window.height - y, max(0, -x) : window.width - x]
            y, x = max(0, y), max(0, x)
            into[y : y + part.shape[0], x : x + part.shape[1]] = part
        return True

    def in_turn(self, windows: Sequence[Window]) -> Iterator[int]:
        """The order to read tiles in, with those that another thread is decoding last.

        Two rows of patches share their tiles, so one row's reader would otherwise keep waiting for
        the other's.
        """
        later: deque[int] = deque()
        for index, window in enumerate(windows):
            while later and not self._would_wait(windows[later[0]]):
                yield later.popleft()
            if self._would_wait(window):
                later.append(index)
            else:
                yield index
        yield from later

    def _would_wait(self, window: Window) -> bool:
        level = self._level_of(window)
        tiles = map(self._cache.get, _keys(level, window)) if level else ()
        return any(tile is not None and not tile.tried for tile in tiles)

    def _level_of(self, window: Window) -> _Level | None:
        if self._levels is None:
            with self._lock:
                if self._levels is None:
                    self._levels = self._open()
        level = self._levels.get(window.level)
        if level is None or level.agrees is False or min(window.left, window.top) < 0:
            return None
        return None if window.left % level.downsample or window.top % level.downsample else level

    def _open(self) -> dict[int, _Level]:
        if self._slide.properties.get(openslide.PROPERTY_NAME_VENDOR) in _VENDORS:
            with suppress(OverflowError, *DAMAGE), open_tiff(self._path, is_philips=False) as file:
                if file is not None and (levels := dict(_list_levels(file, self._slide))):
                    self._file = FileIO(self._path)
                    return levels
        return {}

    def _tile(self, level: _Level, key: _Key) -> NDArray[np.uint8] | None:
        with self._lock:
            if (tile := self._cache.get(key)) is None:
                tile = self._cache[key] = _Tile(3 * level.tile[0] * level.tile[1])
                self._held += tile.size
            self._cache.move_to_end(key)
            while self._held > _CACHE_BYTES:
                self._held -= self._cache.popitem(last=False)[1].size
        with tile.decoding:
            if not tile.tried:
                tile.pixels, tile.tried = self._checked(level, key), True
        return tile.pixels

    def _checked(self, level: _Level, key: _Key) -> NDArray[np.uint8] | None:
        """A tile without its padding. A level's first ones must equal OpenSlide's.

        The two link their own JPEG libraries, and not all of those round or upsample alike.
        """
        if (pixels := self._decode(level, key)) is None:
            return None
        top, left = key[1] * level.tile[0], key[2] * level.tile[1]
        pixels = pixels[: level.shape[0] - top, : level.shape[1] - left]
        if level.agrees is None:
            corner = left * level.downsample, top * level.downsample
            theirs = np.asarray(self._slide.read_region(corner, key[0], pixels.shape[1::-1]))
            if theirs[..., 3].min() < 255 or not np.array_equal(theirs[..., :3], pixels):
                level.agrees = False
            elif all(np.ptp(pixels[..., channel]) >= _CONTRAST for channel in range(3)):
                with self._lock:
                    level.agrees = level.agrees is not False
        return None if level.agrees is False else pixels

    def _decode(self, level: _Level, key: _Key) -> NDArray[np.uint8] | None:
        offset, length = int(level.offsets[key[1:]]), int(level.lengths[key[1:]])
        assert self._file is not None
        with suppress(OSError, ValueError, KeyError):
            if not 0 < length <= 4 * _LARGEST_TILE or offset <= 0:
                return None
            data = os.pread(self._file.fileno(), length, offset)
            if len(data) < length or not data.startswith(_START):
                return None
            data = level.opening + data[len(_START) :]
            # OpenSlide takes the colour space from the TIFF, whatever the tile says of itself.
            if simplejpeg.decode_jpeg_header(data)[:3] == (*level.tile, level.colours):
                # To OpenSlide a warning is an error. Most decoders go on, and make up pixels.
                exact = {"fastdct": False, "fastupsample": False}
                return np.asarray(simplejpeg.decode_jpeg(data, strict=True, **exact))
        return None


def _keys(level: _Level, window: Window) -> Iterator[_Key]:
    """The tiles under a window."""
    starts = window.top // level.downsample, window.left // level.downsample
    sides = zip(starts, (window.height, window.width), level.shape, level.tile, strict=True)
    rows, columns = (
        range(start // tile, -(-min(start + length, end) // tile)) if start < end else ()
        for start, length, end, tile in sides
    )
    return product([window.level], rows, columns)


def _list_levels(
    file: tifffile.TiffFile, slide: openslide.AbstractSlide
) -> Iterator[tuple[int, _Level]]:
    """OpenSlide's levels that have a whole downsample, and a page of 8-bit colour JPEG tiles."""
    vendor = slide.properties[openslide.PROPERTY_NAME_VENDOR]
    tiled = [page for page in file.pages if isinstance(page, tifffile.TiffPage) and page.is_tiled]
    for index, (width, height) in enumerate(slide.level_dimensions):
        if vendor == "philips":  # its pages are padded
            pages = tiled[index : index + 1]
        else:
            pages = [p for p in tiled if (p.imagewidth, p.imagelength) == (width, height)]
        downsample = slide.level_downsamples[index]
        if len(pages) == 1 and not downsample % 1 and _is_plain_jpeg(page := pages[0]):
            tile, colours = (page.tilelength, page.tilewidth), _COLOURS[page.photometric]
            grid = -(-page.imagelength // tile[0]), -(-page.imagewidth // tile[1])
            offsets, lengths = (
                np.array(numbers, np.uint64).astype(np.int64).reshape(grid)
                for numbers in (page.dataoffsets, page.databytecounts)
            )
            tables = (page.jpegtables or b"")[len(_START) : -len(_END)]
            opening = _START + _ADOBE + bytes([colours == "YCbCr"]) + tables
            if height <= page.imagelength and width <= page.imagewidth:
                shape = height, width
                yield (
                    index,
                    _Level(int(downsample), shape, tile, offsets, lengths, colours, opening),
                )
        # Above a missing Aperio tile, OpenSlide ignores what is stored and draws from below.
        if vendor == "aperio" and not (pages and all(all(p.databytecounts) for p in pages)):
            return


def _is_plain_jpeg(page: tifffile.TiffPage) -> bool:
    tables = page.jpegtables
    return (
        page.compression == tifffile.COMPRESSION.JPEG
        and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        and page.photometric in _COLOURS
        and (page.bitspersample, page.samplesperpixel, page.imagedepth) == (8, 3, 1)
        and 0 < page.tilewidth * page.tilelength <= _LARGEST_TILE
        and (tables is None or (tables[:2], tables[-2:]) == (_START, _END))
    )
