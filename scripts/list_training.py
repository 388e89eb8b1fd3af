from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.curves import list_training

    write_csv(job.output[0], list_training(job.settings.runs, job.input.histories))
