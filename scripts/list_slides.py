from bagbench.workflow.wrapper import running
from bagbench.cohorts.listing import list_slides
from bagbench.io.csv import write_csv
from bagbench.tasks import task_of

with running(globals()) as job:
    task = task_of(vars(job.params))
    write_csv(
        job.output[0], list_slides(job.params.folder, job.params.slides, task, job.params.composed)
    )
