from pkgutil import resolve_name

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.report.tables import write_table

    make = resolve_name(f"bagbench.studies.{job.settings.function}")
    write_table(job.output, *make(**job.named_inputs, **job.settings.arguments))
