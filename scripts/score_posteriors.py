from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.contrasts import score_posteriors
    from bagbench.scoring.predictions import list_predictions
    from bagbench.scoring.resamples import read_splits

    predictions = list_predictions(job.settings.runs, job.input.slides)
    tables = score_posteriors(predictions, read_splits(job.input.splits), **job.settings.bootstrap)
    for file, table in zip(job.output, tables, strict=True):
        write_csv(file, table)
