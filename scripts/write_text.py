from pkgutil import resolve_name

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.atomic import write_text

    make = resolve_name(f"bagbench.studies.{job.settings.function}")
    paragraphs = make(**job.named_inputs, **job.settings.arguments)
    write_text(job.output[0], "\n\n".join(paragraphs) + "\n")
