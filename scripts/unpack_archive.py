from bagbench.job import running
from bagbench.archive.store import Archive

with running(globals()) as job:
    Archive.open(job.input[0]).unpack(list(job.params.files), job.output)
