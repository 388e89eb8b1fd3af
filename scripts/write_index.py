from bagbench.job import running
from bagbench.page.index import write_index

with running(globals()) as job:
    write_index(
        job.output[0], job.params.name, job.params.chapters, job.input.config, job.input.provenance
    )
