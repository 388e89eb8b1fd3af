"""Users' files, loose or within zips, and a memory of what it took a pass over them to learn."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from bagbench.io.atomic import write_text
from bagbench.io.digests import MEMORY


@dataclass(frozen=True)
class Source:
    """Where something lies: a file, a member of a zip, or a key of the bucket with its MD5."""

    path: str
    member: str | None = None
    md5: str | None = None

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.path}/{self.member}"

    def open(self) -> IO[bytes]:
        if self.member is None:
            return Path(self.path).open("rb")
        with zipfile.ZipFile(self.path) as archive:
            return archive.open(self.member)  # the zip stays open until the member is closed


Opener = Callable[[Source], IO[bytes]]


@contextmanager
def opening() -> Iterator[Opener]:
    """Yield a function that opens files, and keeps their zips open in between."""
    with ExitStack() as stack:
        archive = cache(lambda path: stack.enter_context(zipfile.ZipFile(path)))
        yield lambda s: archive(s.path).open(s.member) if s.member else Path(s.path).open("rb")  # noqa: SIM115


def remembered(key: object, work_out: Callable[[], list[Any]]) -> list[Any]:
    """Cache, as JSON under `key`, a result that takes a pass over many files."""
    memo = MEMORY / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.json"
    if not memo.exists():
        write_text(memo, json.dumps(work_out()))
    return list(json.loads(memo.read_bytes()))


def state_of(path: str) -> tuple[int, int, int]:
    """It changes whenever the file does."""
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
