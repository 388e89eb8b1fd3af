"""What decides that a job runs again. It looks at one job, and knows no graph.

Each job has a settings file among its inputs, and Snakemake reruns it when that file is newer than
its outputs. So the file is rewritten when the job's record no longer matches its settings or the
user's files. While the record matches, the file is `ancient`, and its date does not count.
"""

import errno
import fcntl
import hashlib
import json
import logging
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, BinaryIO

from bagbench.io.atomic import disk_space, write_text
from bagbench.io.digests import if_unchanged
from bagbench.io.errors import InputError
from bagbench.runtime.records import LATENCY_SECONDS, Record, Records

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """One job's slice of the config."""

    version: int  # raise it when a change to the code changes the job's results
    values: Mapping[str, Any] = field(
        default_factory=dict
    )  # they must determine its list of inputs
    hints: Mapping[str, Any] = field(default_factory=dict)  # they decide no result, as paths do not
    files: Sequence[str] = ()  # the user's, which count by their content
    # The jobs behind its `undated` inputs. Their settings and files count as its own.
    upstream: Sequence["Settings"] = ()
    encodes: bool = False  # whether running it again deserves a warning

    @cached_property
    def key(self) -> str:
        parts = [self.version, self.values, [job.key for job in self.upstream]]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]

    @property
    def sources(self) -> list[str]:
        return [*self.files, *(file for job in self.upstream for file in job.sources)]

    def told(self) -> dict[str, Any]:
        """As the job reads them."""
        values = {**self.values, **self.hints}
        return {"version": self.version, "key": self.key, "values": values, "sources": self.sources}


class SettingsFiles:
    """Those of one results folder, as one run of Snakemake plans it."""

    def __init__(self, root: str, shared: Mapping[str, Any]) -> None:
        """`shared` are hints that every job gets."""
        self._records, self._shared = Records(root), shared
        self._of_file = cache(self._records.of_file)
        self._unchanged: dict[tuple[str, str], Record | None] = {}
        self._warned = set[str]()

    def path(self, job: str) -> Path:
        """In a folder of its own, as Snakemake may list a folder before its other files exist."""
        return self._records.root / "settings" / job / "job.json"

    def update(self, job: str, settings: Settings) -> bool:
        """Write the job's file if need be. Returns whether its record matches."""
        path, record = self.path(job), self._records.of_job(job)
        reason = self._why_due(job, record, settings) if record else "it has no sound record"
        told = json.loads(json.dumps({"job": job, **settings.told(), "fit": self._shared}))
        due = {"because": reason, "after": self._state(job, record, settings)}
        self._hold(fcntl.LOCK_SH)
        before: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError):
            before = dict(json.loads(path.read_bytes()))
        is_edit = bool(before) and before.get("settings") != told
        if is_edit or not before or (reason and before.get("due") != due):
            with self._alone() if is_edit else nullcontext():
                write_text(path, json.dumps({"due": due, "settings": told}), durable=False)
        if reason and record:
            self._refuse_future(record)
        if reason and record and settings.encodes:
            self._warn(self._records.root / next(iter(record["outputs"])), reason)
        return not reason

    def is_only_newer(self, file: str, job: str) -> bool:
        """Whether an input of a job that is up to date has a later date, and no other fault.

        No more is made `ancient`. While an ancient input's own job is due, Snakemake overlooks the
        reasons of all jobs below it.
        """
        root, outputs = self._records.root, (self._records.of_job(job) or {})["outputs"]
        for name in self._records.names([file]):
            made = self._of_file(name) or {}
            if not (made.get("sha256") and self._records.of_job(made["job"])):
                reason = f"{file} is damaged or has no record. To prevent it, make that alone first"
                if Path(file).exists():
                    self._warn(root / next(iter(outputs)), reason)
                return False
        with suppress(FileNotFoundError):
            return any(Path(file).stat().st_mtime > (root / o).stat().st_mtime for o in outputs)
        return False

    def _why_due(self, job: str, record: Record, settings: Settings) -> str:
        if record["key"] != settings.key or len(record["sources"]) != len(settings.sources):
            return "its settings, or the code behind it, have changed"
        for name, digest in record["outputs"].items():
            if (self._of_file(name) or {}).get("sha256") != digest:
                return f"{name} is damaged, or another job has replaced it"
        for name, digest in record["inputs"].items():
            if (self._of_file(name) or {}).get("sha256") not in (None, digest):
                return f"{name} was made again, differently"
        sources = list(map(self._if_unchanged, settings.sources, record["sources"]))
        if None in sources:
            return f"{settings.sources[sources.index(None)]} has changed"
        if sources != record["sources"]:  # or the next run would read them again
            self._records.replace(job, record | {"sources": sources})
        return ""

    def _if_unchanged(self, file: str, then: Record) -> Record | None:
        """Many jobs may share one file."""
        if (key := (file, then["sha256"])) not in self._unchanged:
            self._unchanged[key] = if_unchanged(Path(file), then) if Path(file).exists() else None
        return self._unchanged[key]

    def _state(self, job: str, record: Record | None, settings: Settings) -> str:
        """Text that stays the same only while nothing has happened that calls for a new run.

        So a job that `--touch` has passed over stays done, and one that has run since does not.
        """
        if record is None:
            return uuid.uuid4().hex
        files = filter(Path.exists, [self._records.path(job), *map(Path, settings.sources)])
        return " ".join(str(file.stat().st_mtime_ns) for file in files)

    def _refuse_future(self, record: Record) -> None:
        for file in filter(Path.exists, map(self._records.root.joinpath, record["outputs"])):
            if file.stat().st_mtime > time.time() + LATENCY_SECONDS:
                raise InputError(
                    f"{file} is out of date, and Snakemake would keep it, as it is dated in the "
                    "future. Correct the clock, and then delete the file."
                )

    def _warn(self, bag: Path, reason: str) -> None:
        if reason not in self._warned and len(self._warned) < 10 and bag.exists():
            self._warned.add(reason)
            _log.warning("Warning: %s will be encoded again: %s.", bag, reason)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Another run's jobs may be waiting to read the settings that are about to change."""
        self._hold(fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
        self._hold(fcntl.LOCK_SH)

    def _hold(self, how: int) -> None:
        try:
            fcntl.lockf(self._lock, how)
        except OSError as error:  # any other means that this file system has no locks
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(
                    f"another run is using {self._records.root}, with other settings. Wait for it "
                    "to end, or give this one another `name`."
                ) from None

    @cached_property
    def _lock(self) -> BinaryIO:
        with disk_space(self._records.root):
            self._records.root.mkdir(parents=True, exist_ok=True)
            return (self._records.root / ".lock").open("a+b")
