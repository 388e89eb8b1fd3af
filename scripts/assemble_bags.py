from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.find import tile_cohort
    from bagbench.cohorts.tiles.assemble import assemble
    from bagbench.config.cohorts import Cohort

    cohort = Cohort.model_validate_json(job.settings.cohort)
    assemble(Path(job.output[0]).parent, cohort, tile_cohort(cohort), job.input.shards)
