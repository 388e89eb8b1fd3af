from pathlib import Path

from bagbench.workflow.wrapper import running
from bagbench.cohorts.seen import write_description
from bagbench.io.formats import read_frame
from bagbench.io.names import encode

with running(globals()) as job:
    slides = read_frame(job.input.roster, "fold")[0]["slide_id"]
    files = {slide: Path(job.params.bags, f"{encode(slide)}.parquet") for slide in slides}
    write_description(job.output[0], files)
