from bagbench.workflow.wrapper import running
from bagbench.io.csv import write_csv
from bagbench.scoring.contrasts import score_posteriors
from bagbench.scoring.predictions import list_predictions
from bagbench.scoring.resamples import read_splits

with running(globals()) as job:
    predictions = list_predictions(job.params.runs, job.input.slides)
    tables = score_posteriors(predictions, read_splits(job.input.splits), **job.params.bootstrap)
    for file, table in zip(job.output, tables, strict=True):
        write_csv(file, table)
