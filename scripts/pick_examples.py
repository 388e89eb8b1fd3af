from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.bags.store import read_bags
    from bagbench.io.csv import write_csv
    from bagbench.synthetic.examples import example_bags

    write_csv(job.output[0], example_bags(read_bags(*job.input.bags)))
