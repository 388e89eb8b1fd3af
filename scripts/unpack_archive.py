from bagbench.archive.store import Archive
from bagbench.job import running

with running(globals()) as job:
    Archive.open(job.input[0]).unpack(list(job.params.files), job.output)
