from bagbench.runtime.job import running

with running(globals()) as job:
    import yaml

    from bagbench.io.atomic import write_text

    text = yaml.safe_dump(
        job.settings.config, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    write_text(job.output[0], text)
