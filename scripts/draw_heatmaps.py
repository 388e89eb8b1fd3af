from pathlib import Path

from bagbench.workflow.wrapper import running
from bagbench.config.slides import Heatmaps
from bagbench.studies.own_cohort.heatmaps import Run, write_heatmaps

with running(globals()) as job:
    files = zip(job.params.runs, job.input.slides, job.input.patches, strict=True)
    write_heatmaps(
        job.output[0],
        [Run(run["model"], run["fold"], slides, patches) for run, slides, patches in files],
        job.input.table,
        Path(job.params.folder),
        job.params.images,
        job.params.origins,
        Heatmaps(**job.params.settings),
    )
