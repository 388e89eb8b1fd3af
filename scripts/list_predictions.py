from bagbench.job import running
from bagbench.evaluation.slide_summary import list_predictions
from bagbench.tables.csv import write_csv

with running(globals()) as job:
    write_csv(job.output[0], list_predictions(job.params.runs, job.input))
