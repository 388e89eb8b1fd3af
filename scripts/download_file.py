from bagbench.job import running
from bagbench.slides.download import fetch

with running(globals()) as job:
    url, md5 = job.params.source
    fetch(url, job.output[0], md5)
