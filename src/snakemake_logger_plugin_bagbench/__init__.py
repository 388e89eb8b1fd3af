"""bagbench's console, as a Snakemake logger plugin: how far a run is, and last its failures.

Snakemake's account of each job stays in its own log. A dry run and `--verbose` show it.
"""

import logging
import os
import shutil
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from bagbench.io.errors import abridged

_PER_JOB = {
    *(LogEvent.JOB_INFO, LogEvent.JOB_STARTED, LogEvent.JOB_FINISHED, LogEvent.JOB_ERROR),
    *(LogEvent.GROUP_INFO, LogEvent.GROUP_ERROR),
}
_CHATTER = ("Select jobs to execute", "Removing temporary output", "Complete log(s)")
_PROGRESS_SECONDS, _FAILURES_SHOWN = 20, 10
_FULL = "the disk is full. Free some space and run the same command again."


class LogHandler(LogHandlerBase):
    writes_to_stream, writes_to_file = True, False
    has_filter = has_formatter = needs_rulegraph = False  # Snakemake supplies its own

    def __post_init__(self) -> None:
        from bagbench.runtime.job import CONSOLE  # every Snakemake imports this file as it starts

        os.environ[CONSOLE] = "1"
        self._folder: Path | None = None  # Snakemake leaves `--directory` before it closes this
        self._failures: dict[int, tuple[str, str, str]] = {}  # each job's rule, log and cause
        self._start = self._shown = time.monotonic()
        self._full = False

    def emit(self, record: logging.LogRecord) -> None:
        event, about = getattr(record, "event", None), vars(record)
        if event == LogEvent.JOB_STARTED and self._folder is None:
            self._folder = Path.cwd()
        for job in about.get("job_error_info", [about] if event == LogEvent.JOB_ERROR else []):
            log = str(next(iter(job["log"]), ""))
            cause = _cause(Path(self._folder or "", log)) if log else "Its messages are above."
            self._failures[job["jobid"]] = job["rule_name"], log or "the terminal", cause
        if event == LogEvent.JOB_FINISHED:  # on a later try
            self._failures.pop(about["job_id"], None)
        if self.common_settings.dryrun or self.common_settings.verbose:
            self._say(self.format(record))
        elif event == LogEvent.PROGRESS:
            if (now := time.monotonic()) - self._shown >= _PROGRESS_SECONDS:
                self._shown, elapsed = now, timedelta(seconds=round(now - self._start))
                self._say(f"{about['done']} of {about['total']} jobs done, after {elapsed}")
        elif event not in _PER_JOB and not (text := self.format(record)).startswith(_CHATTER):
            if "No space left on device" in text or "Disk quota exceeded" in text:
                self._full = True
            elif not ("CalledProcessError" in text and ".snakemake/scripts/" in text):
                self._say(text)  # but for a failed script, which has given its own reason

    def close(self) -> None:
        """Repeat each failure. Those of a full disk are one."""
        failures, self._failures = list(self._failures.values()), {}
        full = [cause for _, _, cause in failures if _FULL in cause]
        lines = [
            f"  {rule}, whose log is {log}\n    {cause}"
            for rule, log, cause in failures
            if _FULL not in cause
        ]
        if lines:
            self._say("\n".join([f"\n{len(lines)} of the jobs failed:", *lines[:_FAILURES_SHOWN]]))
        if len(lines) > _FAILURES_SHOWN:
            file = Path(self._folder or "", *Path(failures[0][1]).parts[:3], "failures.txt")
            with suppress(OSError):
                file.write_text("\n".join(lines) + "\n", encoding="utf-8")
                self._say(f"{file} has the rest.")
        if full or self._full:
            self._say(f"\nError: {full[0] if full else _FULL}")
            self._full = False
        super().close()

    def _say(self, text: str) -> None:
        if text:
            print(text, file=sys.stdout if self.common_settings.stdout else sys.stderr, flush=True)


def _cause(log: Path) -> str:
    """Why a job failed, from its log."""
    with suppress(OSError):
        text = "\n" + log.read_text(encoding="utf-8", errors="replace").strip()
        if "\nError: " in text:
            return abridged(text.rpartition("\nError: ")[2]).replace("\n", "\n    ")
        if "Traceback" in text:
            return text.splitlines()[-1]
    with suppress(OSError):
        if shutil.disk_usage(next(filter(Path.exists, log.parents))).free < 2**20:
            return f"{log}: {_FULL}"
    return "It ended without a word, as when memory or time runs out."
