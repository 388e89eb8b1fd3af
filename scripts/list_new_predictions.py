from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.answer import at_fixed_thresholds
    from bagbench.scoring.predictions import list_predictions, task_in

    given = job.settings
    table, task = list_predictions(given.runs, job.input.slides), task_in(job.input.slides[0])
    if given.validated:
        training = list_predictions(given.validated, job.input.validated or given.earlier)
        table = at_fixed_thresholds(task, table, training, given.operating_point)
    write_csv(job.output[0], table)
