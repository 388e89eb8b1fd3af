from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.patients import characteristics, subgroups
    from bagbench.scoring.resamples import Resamples
    from bagbench.studies.own_cohort.results import Results

    results, given = Results(**job.named_inputs), job.settings
    bags = results["splits"].drop_duplicates(results.key).set_index(results.key, drop=False)
    known = results.by_bag(given.covariates | given.subgroups)
    table = characteristics(results.task, bags, known, results.facts.cases)
    write_csv(job.output.characteristics, table)
    tests = results.chosen_tests.set_index(results.key, drop=False)
    resamples = Resamples(results["splits"], **given.bootstrap)
    table = subgroups(results.task, tests, known[list(given.subgroups)], resamples)
    write_csv(job.output.subgroups, table)
