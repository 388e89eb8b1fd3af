"""Runs a plan's jobs through their scripts in this process, which spares each one's start-up."""

import contextlib
import gc
import logging
import runpy
from pathlib import Path
from types import SimpleNamespace

import torch

from bagbench.workflow.plan import Plan
from bagbench.workflow.reruns import Reruns
from bagbench.workflow.wrapper import Named

SCRIPTS = Path(__file__).parents[2] / "scripts"


def due(plan, targets):
    """The jobs that must run for these files, each after those that it needs."""
    reruns, jobs, seen = Reruns(plan), {}, set()

    def visit(file):
        job = plan.maker(file)
        if job in jobs or file in seen:
            return
        seen.add(file)
        if reruns.why_stale(job) or not Path(plan.path(file)).exists():
            needs = plan.needs(job)
            for needed in [*needs.files, *needs.implied]:
                if isinstance(needed, str):
                    visit(needed)
            jobs[job] = None

    for target in targets:
        visit(target)
    return list(jobs)


def execute(plan, job):
    rule, files = job.stage.name, plan.files(job)
    if rule == "restore_bags":
        return
    given = SimpleNamespace(
        input=Named(files["input"]),
        output=Named(files["output"]),
        wildcards=Named(dict(job.values)),
        params=[plan.brief(job)],
        log=[f"{plan.root}/logs/{job.name}.log"],
        rule=rule,
        threads=1,
    )
    try:
        runpy.run_path(str(SCRIPTS / f"{job.stage.script}.py"), {"snakemake": given})
    finally:
        log = logging.getLogger("bagbench")
        for handler in log.handlers:
            handler.close()
        log.handlers, log.propagate = [], True
        gc.unfreeze()
        torch.set_flush_denormal(False)


def run(config, targets):
    """Make the files, in the working directory. Returns the plan, and the jobs that ran."""
    plan = Plan(config)
    jobs = due(plan, targets)
    for job in jobs:
        execute(plan, job)
    return plan, jobs


def run_in(folder, config, *targets):
    """The same in a folder, where a target may also be a named one."""
    with contextlib.chdir(folder):
        plan = Plan(config)
        run(config, [f for t in targets for f in ([t] if {".", "/"} & set(t) else plan.target(t))])
