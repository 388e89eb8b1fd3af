from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.folds import list_folds
    from bagbench.io.csv import write_csv
    from bagbench.report.facts import Facts

    write_csv(job.output.splits, splits := list_folds(job.input.folds))
    facts = dict(job.settings.facts)
    if splits["shared"].any() and "OVERLAP" not in facts["split"]:  # planning knows of no twins
        facts["split"] += "; slides with equal features OVERLAP, in two parts"
    Facts(**facts).write(job.output.facts)
