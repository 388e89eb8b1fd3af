from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.listing import read_slides
    from bagbench.studies.own_cohort.contact_sheet import draw_contact_sheet

    slides, folder = read_slides(job.input.slides), Path(job.input.slides).parent
    draw_contact_sheet(job.output, slides, folder, job.settings.named, job.settings.of_scans)
