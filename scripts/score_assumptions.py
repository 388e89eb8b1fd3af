from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.assumptions import score

    write_csv(job.output.aurocs, score(job.settings.runs, job.input.predictions))
