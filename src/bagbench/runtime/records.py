"""What each job read and wrote, and each output's digest. They lie in `records/`."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bagbench.io.atomic import StrPath, write_text
from bagbench.io.digests import sha256
from bagbench.io.errors import InputError, some

VERSION = 3
LATENCY_SECONDS = 60  # after which a file that another node wrote is no longer waited for

Record = dict[str, Any]


class Records:
    """Those of one results folder. Files are named by their paths under it."""

    def __init__(self, root: StrPath) -> None:
        self.root = Path(root)
        self._deadline: float | None = None

    def path(self, job: str) -> Path:
        return self.root / "records" / f"{job}.json"

    def of_job(self, job: str) -> Record | None:
        """Its `key`, `inputs`, `sources`, `outputs` and `environment`; None if lost or damaged."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(self.path(job).read_bytes())
            if stored["version"] == VERSION and stored["sha256"] == _checksum(stored["record"]):
                return dict(stored["record"])
        return None

    def of_file(self, name: str) -> Record | None:
        """The `job` that made it, and its `sha256`, which is None if the file was found damaged."""
        return self.of_job(f"files/{name}")

    def awaited(self, read: Callable[[str], Record | None], name: str) -> Record | None:
        """What `of_job` or `of_file` gives, once a network disk has had time to show it."""
        while (record := read(name)) is None:
            self._deadline = self._deadline or time.monotonic() + LATENCY_SECONDS
            if time.monotonic() > self._deadline:
                break
            time.sleep(0.5)
        return record

    def write(self, job: str, record: Mapping[str, Any]) -> None:
        for name, digest in record["outputs"].items():
            self.replace(f"files/{name}", {"job": job, "sha256": digest})
        self.replace(job, record)

    def replace(self, job: str, record: Mapping[str, Any]) -> None:
        stored = {"version": VERSION, "sha256": _checksum(record), "record": record}
        write_text(self.path(job), json.dumps(stored))

    def forget(self, job: str, outputs: Iterable[StrPath]) -> None:
        """Before a job starts. Another's output may be a folder around its own, or lie within."""
        self.path(job).unlink(missing_ok=True)
        for name in self.names(outputs):
            for replaced in (name, Path(name).parent):
                self.path(f"files/{replaced}").unlink(missing_ok=True)
            shutil.rmtree(self.root / "records/files" / name, ignore_errors=True)

    def names(self, files: Iterable[StrPath]) -> list[str]:
        """Of those files that lie in this folder."""
        inside = (file for file in map(Path, files) if file.is_relative_to(self.root))
        return [file.relative_to(self.root).as_posix() for file in inside]

    def verified(self, names: Iterable[str]) -> dict[str, str]:
        """The files' digests, if each is as its job wrote it. The next run remakes any other."""
        digests, damaged = {}, []
        for name in names:
            made = self.awaited(self.of_file, name) or {}
            digests[name] = sha256(self.root / name)
            if digests[name] != made.get("sha256"):
                self.replace(f"files/{name}", {"job": made.get("job"), "sha256": None})
                damaged.append(str(self.root / name))
        if damaged:
            raise InputError(
                f"{some(damaged)}: damaged or edited since bagbench wrote it. Run the same command "
                "again to replace it. If you edited it, keep a copy first."
            )
        return digests


def _checksum(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()
