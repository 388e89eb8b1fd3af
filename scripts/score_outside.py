from bagbench.runtime.job import running

with running(globals()) as job:
    import pandas as pd

    from bagbench.cohorts.listing import read_slides
    from bagbench.io.csv import write_csv
    from bagbench.report.facts import Facts
    from bagbench.scoring.outside import labelled_tests, score_outside
    from bagbench.scoring.resamples import Resamples
    from bagbench.studies.own_cohort.results import Results

    given = job.settings
    Facts(**given.facts).write(job.output.facts)
    results = Results(job.output.facts, predictions=job.input.predictions)
    sound = read_slides(job.input.table).query("status == 'ok'")
    slides = sound[["slide_id", "case_id"]].merge(pd.DataFrame(given.labels))
    tests, splits = labelled_tests(
        results.task, results["predictions"], slides, results.key, job.wildcards.cohort
    )
    files = dict(zip(given.models, job.input.models, strict=True))
    tables = score_outside(results.task, tests, files, Resamples(splits, **given.bootstrap))
    for name, table in {**tables, "predictions": tests, "splits": splits}.items():
        write_csv(job.output[name], table)
