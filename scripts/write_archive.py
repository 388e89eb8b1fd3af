from bagbench.workflow.wrapper import running
from bagbench.workflow.archive import write_archive

with running(globals()) as job:
    write_archive(job.output[0], job.input.provenance, **vars(job.params))
