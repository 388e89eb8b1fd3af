from bagbench.job import running
from bagbench.evaluation.synthetic_scores import gather_handcrafted
from bagbench.tables.csv import read_csv, write_csv

with running(globals()) as job:
    write_csv(job.output[0], gather_handcrafted([read_csv(path) for path in job.input]))
