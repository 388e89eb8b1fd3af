from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.predictions import list_predictions

    write_csv(job.output[0], list_predictions(job.settings.runs, job.input.slides))
