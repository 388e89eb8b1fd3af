from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.folds import write_fold
    from bagbench.cohorts.splits import Recipe

    recipe = Recipe.restored(job.settings.recipe)
    write_fold(job.output[0], job.input.roster, recipe, job.settings.unit, job.settings.size)
