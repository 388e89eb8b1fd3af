from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.wsi.demo.write import write_demo

    write_demo(Path(job.output[0]).parents[1], job.settings.slides, job.settings.subtle)
