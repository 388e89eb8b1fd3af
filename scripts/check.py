from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.atomic import write_text
    from bagbench.io.errors import abridged

    write_text(file := job.root / "check.txt", "\n\n".join(job.settings.paragraphs) + "\n")
    print("", *map(abridged, job.settings.paragraphs), f"All of it is in {file}.", sep="\n\n")
