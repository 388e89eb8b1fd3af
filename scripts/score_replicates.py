from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.synthetic_scores import score

    write_csv(job.output.scores, score(job.settings.runs, job.input.predictions))
