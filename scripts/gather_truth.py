from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.scoring.patch_truth import write_truth

    write_truth(
        job.output[0], job.input.slides, Path(job.settings.folder), job.settings.skip_bad_slides
    )
