from pathlib import Path

from bagbench.job import running
from bagbench.slides.demo.write import write_demo

with running(globals()) as job:
    write_demo(Path(job.output[0]).parents[1], job.params.slides)
