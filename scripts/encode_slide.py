from contextlib import nullcontext
from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.download import borrowed, check_md5
    from bagbench.config.encoding import Tiling
    from bagbench.wsi.encode import SlideJob, SlideOutputs, encode_slide
    from bagbench.wsi.encoder import Encoder

    given, outputs = job.settings, SlideOutputs(**dict(job.output.items()))
    scale = Tiling(**given.tiling), given.mpp, given.fallback_mpp
    slide = SlideJob(given.slide, *scale, job.threads, given.mask, given.origin)
    if given.md5 and not given.url:
        check_md5(given.image, given.md5)
    copy = Path(job.output.bag).parents[1] / "borrowed" / f"{job.wildcards.slide}.tif"
    with borrowed(given.url, copy, given.md5) if given.url else nullcontext(given.image) as image:
        encode_slide(image, slide, outputs, lambda: Encoder(job.input.encoder[0], job.device()))
