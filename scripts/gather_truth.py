from bagbench.job import running
from bagbench.evaluation.patch_truth import write_truth

with running(globals()) as job:
    write_truth(job.output[0], job.input.slides, job.params.skip_bad_slides)
