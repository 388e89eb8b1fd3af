from bagbench.runtime.job import running

with running(globals()) as job, job.checkpoint() as checkpoint:
    from bagbench.bags.batch import LoadedBags
    from bagbench.bags.store import read_bags
    from bagbench.config.registry import ModelSpec, entry
    from bagbench.config.synthetic import Sgd
    from bagbench.synthetic import streams
    from bagbench.tasks import TWO_CLASSES
    from bagbench.training import sgd

    device = job.device()
    spec = ModelSpec(**job.settings.model)
    told = entry(spec.name).told_patch_labels
    result = sgd.fit(
        spec,
        LoadedBags.of(read_bags(job.input.train), device, told),
        LoadedBags.of(read_bags(job.input.val), device, told),
        job.settings.cells,
        Sgd(**job.settings.sgd),
        streams.model(job.settings.seed),
        checkpoint,
        task=TWO_CLASSES,
    )
    job.say(result.summary())
    result.write(job.output.history, job.output.weights)
