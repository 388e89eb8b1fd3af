from pkgutil import resolve_name

from bagbench.runtime.job import running

with running(globals()) as job:
    make = resolve_name(f"bagbench.studies.{job.settings.function}")
    make(job.output, **job.named_inputs, **job.settings.arguments)
