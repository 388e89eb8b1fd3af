from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.scoring.new_slides import Trained, new_slides, predict_cohort

    given = job.settings
    for roster in job.input.roster:
        job.verify_bags(roster)
    table = next(iter(job.input.trained_on or given.earlier_tables), None)
    weights = job.input.weights or given.earlier_weights
    trained = Trained(given.model, weights, table, given.training_bags)
    slides = new_slides(job.input.table, given.skip_bad_slides, given.unlisted)
    outputs, cohort = dict(job.output.items()), job.wildcards.cohort
    predict_cohort(
        trained, cohort, slides, given.bags, outputs, job.device(), given.unit, given.allow_unlike
    )
