from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.studies.own_cohort.heatmaps import Run, worst_first
    from bagbench.studies.own_cohort.review import write_review

    files = zip(job.settings.runs, job.input.slides, strict=True)
    slides = worst_first([Run(run["model"], run["fold"], file) for run, file in files])
    write_review(
        Path(job.output.page), slides, job.input.facts, job.input.predictions, job.input.heatmaps
    )
