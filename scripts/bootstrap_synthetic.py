from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.io.formats import write_frame
    from bagbench.scoring.synthetic_scores import compare

    differences, draws = compare(job.settings.runs, job.input.predictions, **job.settings.bootstrap)
    write_csv(job.output.differences, differences)
    write_frame(job.output.draws, draws, "draws")
