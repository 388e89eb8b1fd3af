from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.atomic import write_text

    write_text(job.output[0], "\n\n".join(job.settings.paragraphs) + "\n")
