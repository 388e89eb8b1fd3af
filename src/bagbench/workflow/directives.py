"""Turns the plan's answers into what a rule's directives take: functions of the wildcards."""

import inspect
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from snakemake.io import ancient
from snakemake.logging import logger
from snakemake.utils import update_config
from snakemake_interface_logger_plugins.common import LogEvent

from bagbench.config.models import typed
from bagbench.io.atomic import write_text
from bagbench.io.digests import MEMORY
from bagbench.io.errors import InputError, abridged
from bagbench.migrations import migrate
from bagbench.plan.faults import all_faults
from bagbench.plan.resources import Estimate
from bagbench.plan.run import Plan
from bagbench.plan.stored_bags import Notice
from bagbench.plan.wildcards import Row
from bagbench.runtime import warm
from bagbench.runtime.settings import Settings

Function = Callable[..., Any]


class Directives:
    def __init__(self, config: dict[str, Any], workflow: Any) -> None:
        """A job on a cluster reads the workflow again. Only the main process writes as it plans."""
        update_config(config, typed(dict(workflow.config_settings.config)))
        is_main, self._workflow = workflow.is_main_process, workflow
        self._config, self._is_main, self._started = config, is_main, time.time()
        log = logging.getLogger("bagbench")
        log.handlers, log.propagate = [_Relay() if is_main else logging.NullHandler()], False
        with self._refusing():
            self.plan = Plan(config, list(dict.fromkeys(workflow.configfiles)))
            if self.plan.features:
                self.plan.features.tables  # noqa: B018 (a rule's outputs need them, and they may be refused)
            if is_main:
                migrate(self.plan)
            else:  # or the job would run outside what it was allotted
                os.environ.pop(warm.ADDRESS, None)
            self.to_redraw = self.plan.stored.to_redraw() if is_main and self.plan.stored else []
        self._files, self._judged = self.plan.files, cache(self._judge)
        logger.addFilter(self._announce_in_dry_run)

    def settings_file(self, settings: Callable[..., Settings]) -> Function:
        """The input that holds the job's settings, and is newer than its outputs if they differ."""

        def file(wildcards: Any) -> Any:
            job, _, is_current = self._judged(settings, *wildcards.items())
            return ancient(str(self._files.path(job))) if is_current else str(self._files.path(job))

        return self._refusing()(file)

    def needed_once(self, settings: Callable[..., Settings], files: Function) -> Function:
        """Inputs that the job with these settings leaves out, if they alone would rerun it."""

        def needed(wildcards: Any) -> list[str]:
            job, own, is_current = self._judged(settings, *wildcards.items())
            paths = [file.replace("<results>", self.plan.root) for file in files(wildcards)]
            if own is None:  # the main process has made those that it did not leave out
                return list(filter(os.path.exists, paths))
            return [path for path in paths if not is_current or self._files.keeps(job, own, path)]

        return self._refusing()(needed)

    def each(self, pattern: str, rows: Callable[..., Iterable[Row]]) -> Function:
        """An input for each row, whose values fill in the pattern as the job's wildcards do.

        A row whose `slide` is None stands for the whole folder, which one job makes.
        """

        def files(wildcards: Any) -> list[str]:
            known = dict(wildcards.items())
            paths = []
            for row in _ask(rows, known):
                path = pattern.format_map({**known, **row})
                is_folder = "slide" in row and row["slide"] is None
                paths.append(path.rpartition("/")[0] if is_folder else path)
            return paths

        return self._refusing()(files)

    def ask(self, question: Function) -> Function:
        """The plan's answer for the job's wildcards."""
        return self._refusing()(lambda wildcards: _ask(question, dict(wildcards.items())))

    def target(self, name: str) -> Function:
        return self.ask(lambda: [f"<results>/{file}" for file in self.plan.target(name)])

    def estimated(self, cost: Callable[..., Estimate]) -> dict[str, Function]:
        """The memory and time to ask a cluster for. `cost` may take wildcards, and `inputs`."""

        def estimate(wildcards: Any, inputs: Any) -> Any:
            return _ask(cost, {**dict(wildcards.items()), "inputs": inputs})

        return {
            "mem_mb": lambda wildcards, input, attempt: estimate(wildcards, input).mem_mb(attempt),
            "runtime": lambda wildcards, input, attempt: estimate(wildcards, input).runtime(
                attempt
            ),
        }

    def start(self) -> None:
        notices = self._notices()
        if any(notice.stops for notice in notices):
            sys.exit("\n".join(["Error: no job was started.", *(n.text for n in notices)]))
        if self.plan.settings.fit.jobs_per_process != 1:
            warm.start()
        if opening := self.plan.checks.opening():
            logger.info(_briefly(opening, "opening"))
        for notice in notices:
            logger.warning(notice.text)

    def finish(self) -> None:
        for text in self.plan.closing(self._started):
            logger.info(f"\n{text}")

    def _notices(self) -> list[Notice]:
        """From Snakemake's own list of jobs, which has every cause, `--force` included."""
        if not (self._is_main and self.plan.stored):
            return []
        jobs = self._workflow.dag.needrun_jobs(exclude_finished=False)
        with self._refusing():
            return self.plan.stored.notices({str(file) for job in jobs for file in job.output})

    def _announce_in_dry_run(self, record: logging.LogRecord) -> bool:
        """A dry run has no `onstart`. It counts its jobs before it lists them, and again after."""
        if getattr(record, "event", None) == LogEvent.RUN_INFO and self._workflow.dryrun:
            for notice in self._notices():
                logger.warning(notice.text)
        return True

    def _judge(
        self, settings: Callable[..., Settings], *known: tuple[str, str]
    ) -> tuple[str, Settings | None, bool]:
        """The job's name, its settings, and whether its record matches them."""
        wildcards = dict(known)
        job = "/".join([settings.__name__, *(wildcards[name] for name in _names(settings))])
        own = settings(**wildcards) if self._is_main else None
        return job, own, own is not None and self._files.update(job, own)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Stop planning with a message alone, where an exception would bring a traceback."""
        try:
            yield
        except InputError as error:
            sys.exit(_briefly(all_faults(error, self._config), "problems"))


class _Relay(logging.Handler):
    """Shows each of planning's warnings once."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            logger.warning(_briefly(text, f"warning{len(self._shown)}"))


def _ask(question: Function, known: Mapping[str, Any]) -> Any:
    """Call it with those of the values that it takes."""
    return question(**{name: known[name] for name in _names(question) if name in known})


@cache
def _names(function: Function) -> list[str]:
    return list(inspect.signature(function).parameters)


def _briefly(message: str, name: str) -> str:
    """A long message's examples, and the file that has all of it."""
    if (short := abridged(message)) == message:
        return message
    write_text(file := MEMORY.absolute() / f"{name}.txt", message + "\n")
    return f"{short}\n{file} has all of it."
