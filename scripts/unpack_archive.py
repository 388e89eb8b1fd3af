from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.archive import Archive

    Archive.open(job.settings.archive).unpack(job.settings.members, job.output)
