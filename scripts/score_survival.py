from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.covariates import by_bag
    from bagbench.scoring.resamples import Resamples
    from bagbench.scoring.survival import hazard_ratios, horizons
    from bagbench.studies.own_cohort.results import Results

    results = Results(**job.named_inputs)
    splits = results["splits"]
    resamples = Resamples(splits, **job.settings.bootstrap)
    tests = results.tested_once().merge(splits[["case_id", "group"]].drop_duplicates("case_id"))
    known = by_bag(job.settings.covariates, splits, "case_id")
    write_csv(job.output.hazards, hazard_ratios(tests, known, resamples))
    write_csv(job.output.horizons, horizons(results.chosen_tests, resamples))
