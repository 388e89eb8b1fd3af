from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.download import fetch

    fetch(job.settings.url, job.output.file, job.settings.md5)
