from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.synthetic_scores import localise, score, summarise

    scores = score(job.settings.runs, job.input.predictions)
    tables = scores, summarise(scores), *localise(job.settings.runs, job.input.predictions)
    for file, table in zip(job.output, tables, strict=True):
        write_csv(file, table)
