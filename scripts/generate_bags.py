from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.bags.store import write_bags
    from bagbench.config.process import Process
    from bagbench.synthetic.generator import training_bags, validation_bags

    data = Process(**job.settings.data)
    write_bags(job.output.val, validation_bags(data, **job.settings.dataset))
    write_bags(job.output.train, training_bags(data, **job.settings.dataset))
