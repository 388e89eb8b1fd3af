from urllib.parse import unquote

from bagbench.job import running
from bagbench.config.slides import Heatmaps
from bagbench.figures.heatmaps import write_heatmaps

with running(globals()) as job:
    write_heatmaps(
        job.output[0],
        unquote(job.wildcards.model),
        list(zip(job.input.slides, job.input.patches, strict=True)),
        job.input.table,
        dict(zip(job.params.imaged, job.input.images, strict=True)),
        Heatmaps(**job.params.settings),
    )
