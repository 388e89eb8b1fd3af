from pathlib import Path

from bagbench.job import running
from bagbench.slides.listing import list_slides
from bagbench.tables.csv import write_csv

with running(globals()) as job:
    folder = Path(job.output[0]).parent
    write_csv(job.output[0], list_slides(folder, job.params.slides, job.params.class_names))
