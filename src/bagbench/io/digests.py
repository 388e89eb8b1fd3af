"""Whether a file's content has changed, without reading all of it at every start."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MEMORY = Path(".snakemake/bagbench")  # what saves time, and may be lost

_BLOCKS, _BLOCK = 32, 2**16  # of a sample; a file of up to 2 MiB is read whole
_SMALL = 2**26  # bytes that are quick to read, should the file have been touched at all


def sha256(path: Path) -> str:
    """A file's digest; for a folder, that of its visible entries' names and digests."""
    if path.is_dir():
        listing = "".join(f"{sha256(file)}  {file.name}\n" for file in sorted(path.glob("[!.]*")))
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sample(path: Path) -> str:
    """A file's size, and a digest of blocks from its start to its end."""
    size, digest = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        for block in range(min(_BLOCKS, size // _BLOCK + 1)):
            file.seek(block * max(size - _BLOCK, _BLOCK * (_BLOCKS - 1)) // (_BLOCKS - 1))
            digest.update(file.read(_BLOCK))
    return f"{size}-{digest.hexdigest()[:16]}"


def describe(path: Path) -> dict[str, Any]:
    """What a record keeps of a user's file. Its folder is left out, as records may be shared."""
    dates = _dates(path)  # first, so that an edit during the reading is noticed later
    return {"file": path.resolve().name, "sha256": sha256(path), "sample": sample(path), **dates}


def if_unchanged(path: Path, then: Mapping[str, Any]) -> dict[str, Any] | None:
    """Today's description of a user's file, if it has the content that `describe` once saw."""
    dates, size = _dates(path), path.stat().st_size
    if dates.items() <= then.items() and then["sample"].startswith(f"{size}-"):
        return dict(then)
    if "sample" in then and sample(path) != then["sample"]:
        return None
    if dates["mtime"] == then.get("mtime") and size > _SMALL:  # it has only moved
        return {**then, **dates}
    now = describe(path)
    return now if now["sha256"] == then["sha256"] else None


def _dates(path: Path) -> dict[str, int]:
    status = path.stat()
    return {"mtime": status.st_mtime_ns, "ctime": status.st_ctime_ns}
