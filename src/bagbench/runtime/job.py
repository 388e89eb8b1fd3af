"""What every script in `scripts/` does around its call into the package."""

import gc
import json
import logging
import os
import resource
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from bagbench.io.atomic import DiskFullError, disk_space, remove_abandoned, write_text
from bagbench.io.digests import describe, sha256
from bagbench.io.errors import InputError, abridged
from bagbench.io.names import slide_file
from bagbench.runtime import warm
from bagbench.runtime.records import Records

if TYPE_CHECKING:
    import torch

    from bagbench.training.checkpoint import Checkpoint

CONSOLE = "BAGBENCH_CONSOLE"  # is set while our logger plugin reports the failures

_log = logging.getLogger("bagbench")
_WARNINGS_SHOWN = 10


class _Terminal(logging.StreamHandler):  # type: ignore[type-arg]
    """Shows a few warnings, and a few examples of each fault. The job's log has them all."""

    def __init__(self, title: str, log: str) -> None:
        super().__init__()
        self._title, self._rest, self._warnings = title, f"{log} has the rest.", 0

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings += record.levelno == logging.WARNING
        if record.levelno != logging.WARNING or self._warnings <= _WARNINGS_SHOWN:
            super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage().rstrip()
        shown = text if text.startswith("Traceback") else abridged(text)
        is_last = record.levelno == logging.WARNING and self._warnings == _WARNINGS_SHOWN
        if is_last or shown != text:
            shown += f"\n  {self._rest}"
        return f"[{self._title}] {shown}"


class Job:
    """A job as its script sees it. Making one checks its inputs against their digests."""

    def __init__(self, given: Any) -> None:
        self.input, self.output = given.input, given.output
        self.wildcards, self.threads = given.wildcards, given.threads
        self.params, self.resources = given.params, given.resources
        self._started, self._runs_a_model = time.monotonic(), False
        file = Path(given.input.settings)
        told = json.loads(file.read_bytes())["settings"]
        self._name, self._fit = told["job"], told["fit"]
        self.rivals: str | None = self._fit.get("rivals")  # a leaderboard's path
        self.settings = SimpleNamespace(**told["values"])
        self.root = file.parents[2 + self._name.count("/")]
        self._records = Records(self.root)
        self._records.forget(self._name, self.output)
        inputs = self._records.names(name for name in self.input if Path(name) != file)
        if len(inputs) < told["upstream"]:
            raise InputError("it was forced to run without its inputs. Run the same command again.")
        self._basis = {
            "key": told["key"],
            "inputs": self._records.verified(inputs),
            "sources": [describe(Path(source)) for source in told["sources"]],
        }

    @property
    def named_inputs(self) -> dict[str, Any]:
        return {name: files for name, files in self.input.items() if name != "settings"}

    def say(self, text: str) -> None:
        _log.info("%s", text)

    def did_without(self, *names: str) -> None:
        """Note settings that proved to have no effect, so that changing them reruns nothing."""
        self._basis["unused"] = {name: getattr(self.settings, name) for name in names}

    def verify_bags(self, roster: str, unread: Iterable[str] = ()) -> None:
        """Check the bags that a roster lists, which are no inputs of this job."""
        (name,) = self._records.names([roster])
        made = self._records.of_file(name) or {}
        record = self._records.awaited(self._records.of_job, made["job"]) or {"inputs": ()}
        skipped = {slide_file(slide) for slide in unread}
        bags = (bag for bag in record["inputs"] if Path(bag).name not in skipped)
        self._records.verified(bag for bag in bags if (self.root / bag).exists())

    def device(self, gpu: bool = True) -> "torch.device":
        """Set this process up to run a model. Only a rule with the resource `gpu` takes one."""
        from bagbench.training.device import claim_device

        self._runs_a_model = True
        setting = self._fit["device"] if gpu and self.resources.get("gpu") is not None else "cpu"
        return claim_device(setting, self.threads, self._fit["tf32"])

    @contextmanager
    def checkpoint(self) -> Iterator["Checkpoint"]:
        """A fit's checkpoint, removed once the block has succeeded.

        It is no declared output, because Snakemake deletes those when a job fails or starts again.
        """
        from bagbench.training.checkpoint import Checkpoint

        path = self.root / "checkpoints" / f"{self._name}.pt"
        key = json.dumps([self._basis["key"], self._basis["inputs"]])
        yield Checkpoint(path, key, self._fit["checkpoint_seconds"])
        path.unlink(missing_ok=True)
        remove_abandoned(path)

    def finish(self) -> None:
        from bagbench.runtime.environment import environment

        if self._runs_a_model:
            self._write_benchmark()
        outputs = {name: sha256(self.root / name) for name in self._records.names(self.output)}
        record = {**self._basis, "outputs": outputs, "environment": environment(self._fit["tf32"])}
        self._records.write(self._name, record)

    def _write_benchmark(self) -> None:
        """Snakemake's own `benchmark:` would measure only the process that hands the job over."""
        used = resource.getrusage(resource.RUSAGE_SELF)
        megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        values = time.monotonic() - self._started, megabytes, used.ru_utime + used.ru_stime
        row = "\t".join(f"{value:.2f}" for value in values)
        write_text(self.root / "benchmarks" / f"{self._name}.tsv", f"s\tmax_rss\tcpu_time\n{row}\n")


@contextmanager
def running(namespace: dict[str, Any]) -> Iterator[Job]:
    """Yield the job that Snakemake put among a script's `globals()`.

    A script imports what it needs inside this block, since the job may first move to a process
    that has it loaded. Messages go to the terminal and to the job's log. An `InputError` ends the
    job with its message alone, and a job that succeeds leaves a record.
    """
    given = namespace["snakemake"]
    warm.hand_over(given.threads, given.resources.get("gpu", 0))
    terminal = _Terminal(" ".join([given.rule, *given.wildcards]), given.log[0])
    _log.setLevel(logging.INFO)
    _log.handlers, _log.propagate = [terminal], False
    logging.raiseExceptions = False  # a log on a full disk must not bury the message
    try:
        with disk_space(given.log[0]):
            _log.addHandler(logging.FileHandler(given.log[0], "w", encoding="utf-8"))
            job = Job(given)
        with disk_space(job.root):
            yield job
            job.finish()
    except InputError as error:
        if isinstance(error, DiskFullError) and CONSOLE in os.environ:
            _log.removeHandler(terminal)  # every job would say it, and the console says it once
        _log.error("Error: %s", error)
        sys.exit(1)
    except SystemExit as error:  # in a user's code
        _log.error("Error: it called sys.exit(%r).", error.code)
        sys.exit(1)
    except Exception:
        _log.error(traceback.format_exc())
        sys.exit(1)
    finally:
        gc.freeze()  # or Python would search torch's millions of objects as it ends
