from bagbench.job import running
from bagbench.evaluation.synthetic_scores import localise, score, summarise
from bagbench.tables.csv import write_csv

with running(globals()) as job:
    scores = score(job.params.runs, job.input)
    write_csv(job.output.scores, scores)
    write_csv(job.output.summary, summarise(scores))
    localisation, maps = localise(job.params.runs, job.input)
    write_csv(job.output.localisation, localisation)
    write_csv(job.output.maps, maps)
