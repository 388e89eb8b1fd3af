from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.provenance import write_provenance

    write_provenance(job.output[0], job.input.results, job.settings.config)
