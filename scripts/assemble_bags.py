from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.find import tile_cohort
    from bagbench.cohorts.tiles.assemble import assemble
    from bagbench.config.cohorts import parse_cohort

    cohort = parse_cohort(job.settings.cohort)
    assemble(Path(job.output[0]).parent, cohort, tile_cohort(cohort), job.input.shards)
