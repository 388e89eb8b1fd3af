import yaml

from bagbench.job import running
from bagbench.atomic import write_text

with running(globals()) as job:
    text = yaml.safe_dump(
        job.params.settings, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    write_text(job.output[0], text)
