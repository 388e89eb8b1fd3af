from bagbench.runtime.job import running

with running(globals()) as job, job.checkpoint() as checkpoint:
    from bagbench.bags.batch import LoadedBags
    from bagbench.bags.store import read_bags
    from bagbench.config.registry import ModelSpec, entry
    from bagbench.config.synthetic import Sgd
    from bagbench.synthetic import streams
    from bagbench.tasks import TWO_CLASSES
    from bagbench.training import sgd
    from bagbench.training.grid import fit_grid

    device = job.device()
    spec = ModelSpec(**job.settings.model)
    told = entry(spec.name).told_patch_labels
    bags = [LoadedBags.of(read_bags(f), device, told) for f in (job.input.train, job.input.val)]
    how = Sgd(**job.settings.sgd), streams.model(job.settings.seed), checkpoint
    result = fit_grid(
        lambda model, cells: sgd.fit(model, *bags, cells, *how, task=TWO_CLASSES),
        spec,
        job.settings.cells,
    )
    job.say(result.summary())
    result.write(job.output.history, job.output.weights)
