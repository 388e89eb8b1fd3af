from bagbench.workflow.wrapper import running
from bagbench.scoring.selection import Candidates, select_slides

with running(globals()) as job:
    cells = Candidates(job.params.model, job.params.axes, job.input.histories, job.input.weights)
    select_slides(
        cells,
        job.input.fold,
        job.params.bags,
        job.input.description,
        dict(job.output.items()),
        job.device(gpu=False),
    )
