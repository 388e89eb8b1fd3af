from bagbench.job import running
from bagbench.archive.store import Archive
from bagbench.archive.verify import compare

with running(globals()) as job:
    archived, now = Archive.open(job.input.archived), Archive.open(job.input.now)
    compare(archived, now, job.params.tolerance, job.output[0])
