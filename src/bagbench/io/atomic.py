"""The one way that files are written: whole, or not at all."""

import errno
import os
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from bagbench.io.errors import InputError

StrPath = str | os.PathLike[str]


class DiskFullError(InputError):
    pass


@contextmanager
def disk_space(path: StrPath) -> Iterator[None]:
    """Say plainly when writing to `path` has filled the disk or the quota."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DiskFullError(
            f"{path}: the disk is full. Free some space and run the same command again."
        ) from error


@contextmanager
def atomic_path(path: StrPath, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has ended without an error.

    The temporary file keeps the suffix, for writers that choose a format by it. A file that
    need not be `durable` is not flushed to the disk, which is much quicker.
    """
    target = Path(path)
    partial = target.with_name(f"{_prefix(target)}-{uuid.uuid4().hex[:16]}{target.suffix}")
    try:
        with disk_space(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_abandoned(target)
            yield partial
            if durable:
                with partial.open("rb") as written:
                    os.fsync(written.fileno())  # a network disk may report being full only now
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(target: Path) -> None:
    """Remove what a writer of `target` left behind when it was killed."""
    for partial in _partial_files(target.parent.absolute()).pop(_prefix(target), []):
        partial.unlink(missing_ok=True)


@cache
def _partial_files(folder: Path) -> dict[str, list[Path]]:
    """By their prefix. A folder is listed once, as one job may write thousands of files to it."""
    found = defaultdict(list)
    for partial in folder.glob(".partial-*"):
        found[partial.name[: len(_prefix(folder))]].append(partial)
    return found


def _prefix(target: Path) -> str:
    return f".partial-{uuid.uuid5(uuid.NAMESPACE_URL, target.name).hex[:16]}"


def write_bytes(path: StrPath, data: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def write_text(path: StrPath, text: str, durable: bool = True) -> None:
    with atomic_path(path, durable) as partial:
        partial.write_bytes(text.encode())
