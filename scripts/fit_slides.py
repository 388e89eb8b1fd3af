from bagbench.runtime.job import running

with running(globals()) as job, job.checkpoint() as checkpoint:
    from bagbench.config.registry import ModelSpec
    from bagbench.config.slides import Adam
    from bagbench.training import adam, memory
    from bagbench.training.cache import keep_bags
    from bagbench.training.fold_bags import SlideBags

    device = job.device()
    told = None
    if job.input.truth:
        from bagbench.scoring.patch_truth import read_truth

        told = {slide: truth.labels for slide, truth in read_truth(*job.input.truth).items()}
    fold = SlideBags.of_fold(job.input.fold, job.settings.bags)
    job.verify_bags(job.input.roster, unread=fold.part("test").slides["slide_id"])
    train, val = (fold.part(part).stream(device, patch_labels=told) for part in ("train", "val"))
    spec, protocol = ModelSpec(**job.settings.model), Adam(**job.settings.protocol)
    given_mb = job.resources.get("mem_mb", float("inf"))
    room = memory.for_bags(device, given_mb, **job.params.memory, shared=job.params.local)
    keep_bags(spec, train, val, protocol, fold.task, room, job.settings.cache_gb)
    cells, seed = [job.settings.cell], int(job.wildcards.seed)
    result = adam.fit(spec, train, val, cells, protocol, seed, checkpoint, task=fold.task)
    job.say(result.summary())
    result.write(job.output.history, job.output.weights)
