from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.answer import answer
    from bagbench.scoring.resamples import Resamples
    from bagbench.studies.own_cohort.results import Results

    results = Results(**job.named_inputs)
    resamples = Resamples(results["splits"], **job.settings.bootstrap)
    table = answer(results.task, results["scores"], results["predictions"], resamples)
    write_csv(job.output[0], table)
