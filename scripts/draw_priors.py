from bagbench.figures.slide_distributions import draw_priors
from bagbench.job import running

with running(globals()) as job:
    draw_priors(job.output, job.params.priors)
