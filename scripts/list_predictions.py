from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.answer import with_thresholds
    from bagbench.scoring.predictions import list_predictions, task_in

    table, task = (
        list_predictions(job.settings.runs, job.input.slides),
        task_in(job.input.slides[0]),
    )
    write_csv(job.output[0], with_thresholds(task, table, job.settings.operating_point))
