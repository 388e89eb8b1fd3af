from bagbench.runtime.job import running

with running(globals()) as job:
    import pandas as pd

    from bagbench.cohorts.seen import bag_means
    from bagbench.config.registry import POSITION
    from bagbench.io.csv import write_csv
    from bagbench.io.formats import read_frame
    from bagbench.scoring.baselines import COLUMNS, Baselines, of_covariates, of_sites
    from bagbench.studies.own_cohort.results import Results

    results, given = Results(**job.named_inputs), job.settings
    rows = list[dict[str, object]]()
    baselines = Baselines(results.task, results["splits"], results.key, **given.bootstrap)
    answer = results.choices.merge(results["predictions"])
    if (sites := results.by_bag({"site": given.sites})["site"]).nunique() > 1:
        slides = results["splits"].drop_duplicates("slide_id")
        means = bag_means(slides.merge(read_frame(job.input.description, "fold")[0]), results.key)
        rows += of_sites(baselines, sites, given.site_source, answer, means)
    if len(position := results.of_models("predictions", [POSITION])):
        rows += baselines.rows(POSITION, position, {"answer": answer})
    rows += of_covariates(baselines, results.by_bag(given.covariates), answer)
    write_csv(job.output.table, pd.DataFrame(rows, columns=COLUMNS))
