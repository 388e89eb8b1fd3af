from bagbench.job import running
from bagbench.slides.weights import save_encoder

with running(globals()) as job:
    save_encoder(job.output[0], job.params.name, job.params.truncate, next(iter(job.input), None))
