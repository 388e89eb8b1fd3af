from bagbench.job import running
from bagbench.archive.verify import report

with running(globals()) as job:
    report(job.input[0], job.params.tolerance)
