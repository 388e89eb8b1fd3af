"""Runs Snakemake on the workflow. It is forked from this process, which spares its start-up.

The jobs of all these runs share one warm process, as those of one run do.
"""

import contextlib
import os
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import snakemake.cli
import yaml

from bagbench.io.errors import InputError
from bagbench.runtime import warm

ROOT = Path(__file__).parents[2]
QUICK_TO_END = ["--max-jobs-per-timespan", "1000/1s"]
COLD = dict(os.environ)  # for a run that starts its own warm process


class JobFailedError(Exception):
    """Its text is all that the run printed."""


def run(config, targets, *options):
    """Make files under the results folder, or named targets, in the working directory.

    Returns the jobs, by their logs' names. What planning refuses is an `InputError`.
    """
    return re.findall(r"(?m)^ +log: \S*?/logs/(.+)\.log$", output_of(config, targets, *options))


def run_in(folder, config, *targets):
    with contextlib.chdir(folder):
        return run(config, targets)


def due(config, targets, *options):
    """The jobs that a dry run lists."""
    return run(config, targets, "--dry-run", *options)


def by_rule(jobs):
    return Counter(job.partition("/")[0] for job in jobs)


def output_of(config, targets, *options):
    """What a run prints, and then its own log."""
    warm.start()
    files = [f"{_root(config)}/{t}" if {".", "/"} & set(t) else t for t in targets]
    with tempfile.TemporaryDirectory() as scratch:
        settings, printed = Path(scratch, "settings.yaml"), Path(scratch, "printed")
        settings.write_text(yaml.safe_dump(config), encoding="utf-8")
        arguments = [*files, *options, "-s", ROOT / "Snakefile", "--configfile", settings]
        before = set(Path(".snakemake/log").glob("*"))
        with warnings.catch_warnings(action="ignore"):  # that this process has threads
            child = os.fork()
        if not child:
            _be_snakemake([*map(str, arguments), "--cores", "1"], printed)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        text = printed.read_text(encoding="utf-8")
    print(text if "--dry-run" not in options else "", file=sys.stderr)
    if status == 2:
        raise InputError(text.partition("\nREFUSED ")[2].replace("Error: ", "", 1).strip())
    if status:
        raise JobFailedError(text)
    logs = set(Path(".snakemake/log").glob("*")) - before
    return text + "".join(log.read_text(encoding="utf-8") for log in logs)


def _be_snakemake(arguments, printed):
    status = 1
    try:
        sys.stdout = sys.stderr = printed.open("a", encoding="utf-8", buffering=1)
        for number in (1, 2):
            os.dup2(sys.stdout.fileno(), number)
        snakemake.cli.main(arguments)
    except SystemExit as ended:
        status = 2 if isinstance(ended.code, str) else min(ended.code or 0, 1)
        print(f"\nREFUSED {ended.code}" if status == 2 else "")
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _root(config):
    if "redraw" not in config:
        return f"results/{config.get('name', 'run')}"
    from bagbench.plan.run import Plan

    return Plan(config).root
