from bagbench.archive.verify import report
from bagbench.job import running

with running(globals()) as job:
    report(job.input[0], job.params.tolerance)
