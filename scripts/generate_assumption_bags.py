from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.bags.store import write_bags
    from bagbench.synthetic.assumptions import assumption_bags

    write_bags(job.output.bags, assumption_bags(**job.settings.bags))
