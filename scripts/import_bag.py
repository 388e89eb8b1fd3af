from functools import partial

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.imported.arrays import read_features
    from bagbench.cohorts.imported.bags import Placing, import_bag

    read = partial(read_features, *job.settings.files)
    import_bag(job.output.bag, job.settings.slide, read, Placing(**job.settings.placing))
