from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.scoring.means import write_means

    write_means(job.output.means, job.input.roster, job.settings.bags, job.settings.key)
