from bagbench.job import running
from bagbench.evaluation.synthetic_results import Results
from bagbench.tables.render import write_table
from bagbench.tables.synthetic import TABLES

with running(globals()) as job:
    table = TABLES[job.wildcards.table](Results.read(**job.input), job.params.comparable)
    write_table(job.output, *table)
