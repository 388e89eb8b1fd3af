from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.scoring.selection import Candidates, select_synthetic

    cells = Candidates(
        job.settings.model, job.settings.axes, job.input.histories, job.input.weights
    )
    select_synthetic(cells, job.input.test[0], dict(job.output.items()), job.device(gpu=False))
