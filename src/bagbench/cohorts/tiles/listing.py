"""The files of a collection of tiles, loose or within zips."""

import zipfile
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from PIL import Image

from bagbench.cohorts.files import is_visible, walk, zip_members
from bagbench.cohorts.inventory import Source
from bagbench.io.errors import InputError
from bagbench.io.sources import Opener, remembered, state_of
from bagbench.wsi.faults import system_faults

TILE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


class Listed(NamedTuple):
    name: PurePosixPath  # under the collection's root, where a zip counts as a folder
    source: Source
    checksum: str  # of the content, and the same zipped or not


def list_files(root: str, suffixes: tuple[str, ...]) -> list[Listed]:
    """The files with these suffixes under a folder, or in a zip, or in the zips of a folder."""
    top, found, loose = Path(root).expanduser(), list[Listed](), {}
    for file in walk(root, "path"):
        name = PurePosixPath(Path(file.path).relative_to(top) if top.is_dir() else top.name)
        if name.suffix.lower() == ".zip":
            found += members(file.path, name.with_suffix(""), suffixes)
        elif name.name.lower().endswith(suffixes):
            loose[name] = file
    states = [(str(file), *state_of(file.path)) for file in loose.values()]
    checksums = remembered(states, lambda: [_checksum(file.path) for file in loose.values()])
    found += [Listed(*pair, sum_) for pair, sum_ in zip(loose.items(), checksums, strict=True)]
    return sorted(found, key=lambda file: file.name)


def read_tile(source: Source, opener: Opener) -> Image.Image | None:
    """The tile as RGB on white, or None if it is damaged."""
    try:
        with system_faults(source.path), opener(source) as file:
            content = file.read()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{source.path}: the zip is damaged, locked or of an unusual kind ({error}). Copy it "
            "again, or unpack it."
        ) from None
    try:
        with system_faults(str(source)), Image.open(BytesIO(content)) as stored:
            colours = stored.convert("RGBA")
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, Image.DecompressionBombError):
        return None
    if stored.mode.startswith(("I", "F")):
        raise InputError(f"{source}: this is no colour image. Save the tiles as 8-bit RGB.")
    return Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")


def members(path: str, folder: PurePosixPath, suffixes: tuple[str, ...]) -> Iterator[Listed]:
    for member in zip_members(path):
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if name.name.lower().endswith(suffixes) and all(map(is_visible, name.parts)):
            inside = folder.parent if name.parts[0] == folder.name else folder
            checksum = f"{member.file_size}-{member.CRC:08x}"
            yield Listed(inside / name, Source(path, member.filename), checksum)


def _checksum(path: str) -> str:
    crc = 0
    with system_faults(path), Path(path).open("rb") as file:
        while block := file.read(2**22):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()}-{crc:08x}"
