from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.archive import write_archive

    write_archive(job.output[0], job.input.provenance, **vars(job.settings))
