from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.scoring.assumptions import select
    from bagbench.scoring.selection import Candidates

    cells = Candidates(
        job.settings.model, job.settings.axes, job.input.histories, job.input.weights
    )
    select(cells, job.input.train, job.input.test, dict(job.output.items()), job.device(gpu=False))
