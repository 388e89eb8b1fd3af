from bagbench.job import running
from bagbench.evaluation.slide_facts import Facts
from bagbench.tables.csv import write_csv
from bagbench.training.folds import list_folds

with running(globals()) as job:
    write_csv(job.output.splits, list_folds(job.input))
    Facts(**job.params.facts).write(job.output.facts)
