from functools import partial

from bagbench.job import running
from bagbench.slides.imported.bags import import_bag
from bagbench.slides.imported.table import InstanceTable

with running(globals()) as job:
    bags = InstanceTable(job.input[0]).bags()
    for output, slide in zip(job.output, job.params.slides, strict=True):
        import_bag(output, slide, partial(bags.pop, slide), job.params.patch_step)
