from bagbench.workflow.wrapper import running
from bagbench.scoring.new_slides import Trained, new_slides, predict_cohort

with running(globals()) as job:
    given = job.params
    trained = Trained(
        given.model, job.input.weights, next(iter(job.input.trained_on), None), given.training_bags
    )
    slides = new_slides(job.input.table, given.skip_bad_slides, given.unlisted)
    outputs, cohort = dict(job.output.items()), job.wildcards.cohort
    predict_cohort(
        trained, cohort, slides, given.bags, outputs, job.device(), given.unit, given.allow_unlike
    )
