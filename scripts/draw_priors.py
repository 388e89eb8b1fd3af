from bagbench.job import running
from bagbench.figures.slide_distributions import draw_priors

with running(globals()) as job:
    draw_priors(job.output, job.params.priors)
