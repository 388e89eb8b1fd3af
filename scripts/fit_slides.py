from bagbench.runtime.job import running

with running(globals()) as job, job.checkpoint() as checkpoint:
    from bagbench.config.registry import ModelSpec
    from bagbench.config.slides import Adam
    from bagbench.training import adam
    from bagbench.training.fold_bags import SlideBags, stream_for_training

    device = job.device()
    told = None
    if job.input.truth:
        from bagbench.scoring.patch_truth import read_truth

        told = {slide: truth.labels for slide, truth in read_truth(*job.input.truth).items()}
    fold = SlideBags.of_fold(job.input.fold, job.settings.bags)
    job.verify_bags(job.input.roster, unread=fold.part("test").slides["slide_id"])
    parts = fold.part("train"), fold.part("val")
    result = adam.fit(
        ModelSpec(**job.settings.model),
        *stream_for_training(parts, device, job.settings.cache_bytes, told),
        [job.settings.cell],
        Adam(**job.settings.protocol),
        int(job.wildcards.seed),
        checkpoint,
        task=fold.task,
    )
    job.say(result.summary())
    result.write(job.output.history, job.output.weights)
