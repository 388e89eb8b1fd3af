from functools import partial

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.imported.bags import Placing, import_bag
    from bagbench.cohorts.imported.cohort import instance_table
    from bagbench.config.cohorts import FeaturesCohort

    bags = instance_table(FeaturesCohort.model_validate_json(job.settings.cohort)).bags()
    given = job.settings
    for output, slide, placing in zip(job.output, given.slides, given.placings, strict=True):
        import_bag(output, slide, partial(bags.pop, slide), Placing(**placing))
