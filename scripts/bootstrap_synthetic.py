from bagbench.job import running
from bagbench.evaluation.synthetic_scores import compare
from bagbench.formats import write_frame
from bagbench.tables.csv import write_csv

with running(globals()) as job:
    differences, draws = compare(job.params.runs, job.input, **job.params.bootstrap)
    write_csv(job.output.differences, differences)
    write_frame(job.output.draws, draws, "draws")
