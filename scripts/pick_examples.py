from bagbench.job import running
from bagbench.bags.store import read_bags
from bagbench.synthetic.examples import example_bags
from bagbench.tables.csv import write_csv

with running(globals()) as job:
    write_csv(job.output[0], example_bags(read_bags(job.input[0])))
