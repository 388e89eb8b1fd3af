from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.studies.own_cohort.check import draw_check

    pictures, labels = (job.input.thumbnail, job.input.tissue), next(iter(job.input.labels), None)
    draw_check(job.output[0], job.settings.slide, job.input.bag, pictures, labels)
