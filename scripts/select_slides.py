from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.scoring.selection import Candidates, select_slides
    from bagbench.training.fold_bags import SlideBags

    training = SlideBags.of_fold(job.input.fold, job.settings.bags).part("train")
    job.verify_bags(job.input.roster, unread=training.slides["slide_id"])
    cells = Candidates(
        job.settings.model, job.settings.axes, job.input.histories, job.input.weights
    )
    select_slides(
        cells,
        job.input.fold,
        job.settings.bags,
        job.input.description,
        dict(job.output.items()),
        job.device(gpu=False),
    )
