"""What a person sees of a run: how far it is, and last its scores or its failures.

Snakemake's account of each job stays in its own log, and `--verbose` shows it.
"""

import logging
import sys
import time
from collections.abc import Collection
from pathlib import Path

from tqdm import tqdm

from bagbench.io.atomic import write_text
from bagbench.io.digests import MEMORY
from bagbench.io.errors import abridged, last_words
from bagbench.workflow.jobs import Job
from bagbench.workflow.plan import Plan

_PER_JOB = ("job_info", "group_info", "job_started", "job_finished", "job_error", "group_error")
_CHATTER = ("Select jobs to execute", "Removing temporary output", "Touching output file")
_PROGRESS_SECONDS, _FAILURES_SHOWN = 20, 10


def briefly(message: str, name: str) -> str:
    """A long message's examples, and the file that has all of it."""
    if (short := abridged(message)) == message:
        return message
    write_text(file := MEMORY.absolute() / f"{name}.txt", message + "\n")
    return f"{short}\n{file} has all of it."


class Console(logging.Filter):
    """A filter for the handler through which Snakemake writes to the terminal."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.quiet = False
        self._plan, self._failures = plan, dict[str, str]()  # each failed job's log, and its rule
        self._root = Path(plan.root).absolute()  # Snakemake leaves `--directory` before it ends
        self._start = self._shown = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        event, text, about = str(getattr(record, "event", "")), str(record.msg), vars(record)
        for job in about.get("job_error_info", [about] * (event == "job_error")):
            self._failures |= dict.fromkeys(map(str, job["log"]), job["rule_name"])
        if not self.quiet:
            return True
        if event == "progress":
            if (now := time.monotonic()) - self._shown >= _PROGRESS_SECONDS:
                self._shown, elapsed = now, tqdm.format_interval(now - self._start)
                _say(f"{about['done']} of {about['total']} jobs done, after {elapsed}")
            return False
        ours = "CalledProcessError" in text and ".snakemake/scripts/" in text  # it has said why
        return not (event in _PER_JOB or text.startswith(_CHATTER) or ours)

    def failed(self) -> None:
        """Repeat each failure, with the end of its log."""
        lines = [f"\n{len(self._failures)} of the jobs failed:"] * bool(self._failures)
        for log, rule in self._failures.items():
            lines.append(f"  {rule}, whose log is {log}\n    {last_words(Path(log))}")
        text = "\n".join(lines)
        if len(self._failures) > _FAILURES_SHOWN:
            write_text(file := self._root / "logs" / "failures.txt", text + "\n")
            text = "\n".join([*lines[: _FAILURES_SHOWN + 1], f"{file} has the rest."])
        _say(text)

    def succeeded(self, jobs: Collection[Job]) -> None:
        """Show the scores and the page that are among this run's `jobs`, and no earlier run's."""
        plan, made = self._plan, {file for job in jobs if job.stage.outputs for file in job.outputs}
        made = {file for file in made if file.endswith((".html", "summary.csv", "answer.csv"))}
        root, studied = self._root, plan.slides.studied if plan.slides else []
        if any(file.endswith(".csv") for file in made):
            from bagbench.studies import closing  # planning does without pandas

            for name, study in plan.synthetic.studies.items():
                if f"{name}/summary.csv" in made:
                    delta = study.settings.size_sweep.delta
                    _say(f"\n{name}\n{closing.synthetic_scores(root / name, delta)}")
            for folder in (f"slides/{name}" for name in studied):
                if plan.settings.slides and f"{folder}/answer.csv" in made:
                    level = plan.settings.slides.bootstrap.level
                    _say(f"\n{folder}\n{closing.cohort_scores(root / folder, level)}")
        if "index.html" in made:
            _say(f"\nThe results are in {(root / 'index.html').resolve()}")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
