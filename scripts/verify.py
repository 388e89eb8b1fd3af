from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.verify import report

    report(job.input.differences, job.input.coverage, job.settings.tolerance)
