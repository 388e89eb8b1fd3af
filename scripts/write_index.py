from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.report.page import write_index

    write_index(
        job.output[0],
        job.settings.name,
        job.settings.chapters,
        job.input.config,
        job.input.provenance,
    )
