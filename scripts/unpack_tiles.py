from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.inventory import Source
    from bagbench.cohorts.tiles.encode import unpack

    unpack(Source(**job.settings.source), job.output[0])
