from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.config.slides import Localisation
    from bagbench.io.formats import write_frame
    from bagbench.scoring.patch_truth import read_truth
    from bagbench.scoring.resamples import Resamples, read_splits
    from bagbench.scoring.slide_scores import Run, score_model

    files = zip(job.settings.runs, job.input.slides, job.input.patches, strict=True)
    runs = [Run(run["fold"], run["seed"], slides, patches) for run, slides, patches in files]
    settings = Localisation(**job.settings.localisation)
    resamples = Resamples(read_splits(job.input.splits), **job.settings.bootstrap)
    truths = read_truth(job.input.truth)
    tables = score_model(runs, truths, settings, resamples, job.settings.operating_point)
    for file in job.output:
        write_frame(file, tables[Path(file).stem], "measures")
