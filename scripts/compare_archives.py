from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.archive import Archive
    from bagbench.runtime.verify import compare

    archived, now = Archive.open(job.settings.archived), Archive.open(job.input.now)
    outputs = job.output.differences, job.output.coverage
    compare(archived, now, job.settings.tolerance, *outputs, whole=job.settings.whole)
