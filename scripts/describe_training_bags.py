from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.seen import write_description
    from bagbench.io.formats import read_frame
    from bagbench.io.names import slide_file

    slides = read_frame(job.input.roster, "fold")[0]["slide_id"]
    files = {slide: Path(job.settings.bags, slide_file(slide)) for slide in slides}
    write_description(job.output[0], files)
