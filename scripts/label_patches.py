from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.truth import label_patches

    given, outputs = job.settings, (job.output.labels, job.output.outlines)
    source = given.outline, given.member
    label_patches(
        job.input.bag, source, given.groups, given.threshold, *outputs, given.origin, given.image
    )
