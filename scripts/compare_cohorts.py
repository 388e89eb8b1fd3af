from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.comparisons import compare_cohorts

    write_csv(
        job.output[0],
        compare_cohorts(job.root / "slides", job.settings.questions, job.settings.models),
    )
