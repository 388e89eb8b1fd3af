"""Which jobs must run again, judged by their records and never by the dates of files."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from bagbench.io.atomic import write_text
from bagbench.io.digests import MEMORY, Digests, sample
from bagbench.workflow.jobs import Given, Job
from bagbench.workflow.plan import Plan
from bagbench.workflow.record import VERSION, content_of, read_record

_log = logging.getLogger(__name__)


class Reruns:
    def __init__(self, plan: Plan, forced: Callable[[Job], bool] = lambda _: False) -> None:
        self._plan, self._forced = plan, forced
        self.digests = Digests(MEMORY.absolute() / "digests.json")
        self._has_upgraded = False
        self.corrected: dict[str, list[str]] = defaultdict(list)  # wrong outputs, by the reason
        self._records: dict[Job, dict[str, Any]] = {}
        self.why_stale, self.is_settled = cache(self._why_stale), cache(self._is_settled)

    def _is_settled(self, job: Job) -> bool:
        """Whether its outputs are all there, and are what it would make now."""
        files = [Path(self._plan.path(file)) for file in job.outputs]
        return bool(files) and not self.why_stale(job) and all(map(Path.exists, files))

    def _why_stale(self, job: Job) -> str:
        """Empty if the job has run as it would now, even if its outputs have since been deleted."""
        plan, needs = self._plan, self._plan.needs(job)
        if self._forced(job):
            return "it was asked for"
        made = {file: plan.maker(file) for file in needs.files if isinstance(file, str)}
        record = read_record(Path(plan.record(job)))
        is_old = record is None or record["version"] < VERSION
        if is_old and not (needs.adopts and self._exists(job)):
            return "there is no record of how it was made"
        if stale := next((file for file, maker in made.items() if self.why_stale(maker)), None):
            return f"{stale} is made again"
        contents = [
            self._content(file, made[file]) for file in needs.files if isinstance(file, str)
        ]
        given = [Path(file.path) for file in needs.files if isinstance(file, Given)]
        if is_old:
            if (verdict := needs.adopts and needs.adopts(record)) is not True:
                if verdict:
                    self.corrected[str(verdict)].append(plan.path(job.outputs[0]))
                return str(verdict or "its settings have changed")
            record = self._upgraded(job, record, contents)
            if given and not self._has_upgraded:
                self._has_upgraded = True
                _log.warning("Reading your files once, to see whether the stored bags can stay.")
        assert record is not None
        is_earlier = needs.keeps and record["key"] == job.key(needs, job.stage.version - 1)
        if not (is_earlier or record["key"] == job.key(needs)) or len(record["sources"]) != len(
            given
        ):
            return "its settings, or the code behind it, have changed"
        if record["contents"] != contents:
            return "a file that it reads was made again, differently"
        for file, then in zip(given, record["sources"], strict=True):
            if not (file.exists() and self.digests.unchanged(file, then)):
                return f"{file} has changed"
        if is_earlier and needs.keeps:
            if isinstance(kept := needs.keeps(), str):
                self.corrected[kept].append(plan.path(job.outputs[0]))
                return kept
            if kept:
                write_text(plan.record(job), json.dumps(record | {"key": job.key(needs)}))
        if is_old:
            record["sources"] = list(map(self.digests.describe, given))
            write_text(plan.record(job), json.dumps(record))
        self._records[job] = record
        return ""

    def _exists(self, job: Job) -> bool:
        return Path(self._plan.path(job.outputs[0])).exists()

    def _content(self, name: str, maker: Job) -> str:
        file = Path(self._plan.path(name))
        return content_of(file, name, self._records[maker], self.digests.sample)

    def _upgraded(
        self, job: Job, old: Mapping[str, Any] | None, contents: list[str]
    ) -> dict[str, Any]:
        """The record that the job would leave today. A download may have none at all."""
        plan, needs = self._plan, self._plan.needs(job)
        record = dict(old or {"environment": {}, "inputs": [], "sources": [], "outputs": {}})
        files = {name: Path(plan.path(name)) for name in record["outputs"]}
        samples = {name: sample(file) for name, file in files.items() if file.exists()}
        record["sources"] = record["sources"][len(needs.implied) :]  # a download was one
        news = {"version": VERSION, "key": job.key(needs), "contents": contents, "samples": samples}
        return record | news
