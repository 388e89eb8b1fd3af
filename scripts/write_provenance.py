from bagbench.job import running
from bagbench.provenance.lineage import write_provenance

with running(globals()) as job:
    write_provenance(job.output[0], job.input, job.params.settings)
