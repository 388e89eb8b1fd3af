import yaml

from bagbench.atomic import write_text
from bagbench.job import running

with running(globals()) as job:
    text = yaml.safe_dump(
        job.params.settings, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    write_text(job.output[0], text)
