from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.listing import read_slides
    from bagbench.report.tables import write_table
    from bagbench.studies.own_cohort.tables import cohort_summary, slide_problems

    names = job.settings.cohorts
    cohorts = dict(zip(names, map(read_slides, job.input.slides), strict=True))
    left_out = {Path(file).parent.name: file for file in job.input.left_out}
    write_table(job.output.summary, cohort_summary(cohorts, job.settings.labels, left_out))
    write_table(job.output.problems, slide_problems(cohorts))
