"""Fetching one large file: resumed where it stopped, and checked against its digest."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.progress import Progress

_PAUSES = (0.0, 1.0, 4.0)  # seconds before each attempt; one that gains bytes starts them anew
_CHUNK = 2**20

_log = logging.getLogger(__name__)


def fetch(url: str, path: StrPath, md5: str | None) -> None:
    """Download to `path`, which appears only when it is whole. A later call resumes this one."""
    target = Path(path)
    partial = target.with_name(f".{target.name}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    if md5 is None:
        partial.unlink(missing_ok=True)  # nothing could tell whether the two parts fit
    for _ in range(2):  # what was resumed may be of an older file
        _complete(url, partial)
        if md5 in (None, found := _md5(partial)):
            partial.replace(target)
            return
        partial.unlink()
    raise InputError(
        f"{url}: its MD5 digest was {found} and should be {md5}. Try again later; if "
        "the bucket has changed, delete checksums.md5 under downloads/ first."
    )


def check_md5(path: StrPath, md5: str) -> None:
    if not Path(path).exists() or _md5(Path(path)) != md5:
        raise InputError(f"{path}: lost or damaged since its download. Delete it, and run again.")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


@contextmanager
def borrowed(url: str, path: StrPath, md5: str | None) -> Iterator[Path]:
    """Download to `path`, and delete that copy when the block ends."""
    target = Path(path)
    if not target.exists():  # a job that was killed leaves its copy
        fetch(url, target, md5)
    try:
        yield target
    finally:
        target.unlink()


def _complete(url: str, partial: Path) -> None:
    partial.touch()
    attempt, most = 0, partial.stat().st_size
    while True:
        time.sleep(_PAUSES[attempt])
        try:
            return _append(url, partial)
        except (OSError, HTTPException) as error:
            status = error.code if isinstance(error, HTTPError) else None
            if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return None  # all of it is here
            size = partial.stat().st_size
            attempt, most = 0 if size > most else attempt + 1, max(size, most)
            if attempt == len(_PAUSES) or status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise InputError(
                    f"{url}: the download failed ({error}). Check the network, the free disk "
                    "space and `bucket`, then run the same command again to resume."
                ) from None
            _log.info("The download broke off (%s); resuming.", error)


def _append(url: str, partial: Path) -> None:
    start = partial.stat().st_size
    request = Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    with urlopen(request, timeout=60) as response:
        remaining = int(response.headers.get("Content-Length", 0))
        progress = Progress(remaining // _CHUNK, "MB")
        resumed = response.status == HTTPStatus.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as file:
            while chunk := response.read(_CHUNK):
                remaining -= file.write(chunk)
                progress.advance()
    if remaining > 0:
        raise IncompleteRead(b"", remaining)
