from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.studies.bayes_mil.examples import write_examples

    runs = zip(job.settings.runs, job.input.patches, strict=True)
    patches = {(run["model"], run["fold"]): file for run, file in runs}
    write_examples(
        job.output[0],
        job.input.slides,
        Path(job.settings.folder),
        job.input.splits,
        patches,
        job.settings.named,
    )
