from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.bags.store import write_bags
    from bagbench.config.process import Process
    from bagbench.synthetic.generator import shared_test_bags

    data = Process(**job.settings.data)
    write_bags(job.output[0], shared_test_bags(data, job.settings.n, job.settings.delta))
