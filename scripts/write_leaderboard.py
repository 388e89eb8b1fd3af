from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.leaderboard import write_leaderboard

    write_leaderboard(job.output, job.root, job.rivals, **vars(job.settings))
