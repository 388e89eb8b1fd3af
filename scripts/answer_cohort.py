from bagbench.workflow.wrapper import running
from bagbench.io.csv import write_csv
from bagbench.scoring.answer import answer
from bagbench.scoring.resamples import Resamples
from bagbench.studies.own_cohort.results import Results

with running(globals()) as job:
    results = Results(**job.named_inputs)
    resamples = Resamples(results["splits"], **job.params.bootstrap)
    table = answer(results.task, results["scores"], results["predictions"], resamples)
    write_csv(job.output[0], table)
