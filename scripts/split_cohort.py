from bagbench.job import running
from bagbench.config.slides import Split
from bagbench.training.folds import write_fold
from bagbench.training.splits import Recipe

with running(globals()) as job:
    recipe = {**job.params.recipe, "settings": Split(**job.params.recipe["settings"])}
    write_fold(job.output[0], job.input[0], Recipe(**recipe))
