from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.listing import list_slides
    from bagbench.io.csv import write_csv
    from bagbench.tasks import task_of

    task = task_of(vars(job.settings))
    write_csv(
        job.output[0],
        list_slides(job.settings.folder, job.settings.slides, task, job.settings.composed),
    )
