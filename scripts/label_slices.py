from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.scans.bags import label_slices

    label_slices(job.output.labels, job.output.outlines, job.settings.labels, job.settings.region)
