from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import read_csv, write_csv
    from bagbench.scoring.synthetic_scores import gather_handcrafted

    write_csv(job.output[0], gather_handcrafted([read_csv(path) for path in job.input.panels]))
