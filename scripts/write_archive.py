from bagbench.job import running
from bagbench.archive.store import write_archive

with running(globals()) as job:
    write_archive(job.output[0], job.input[0], job.params.own_models)
