from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import read_csv, write_csv
    from bagbench.io.formats import read_frame
    from bagbench.scoring.synthetic_scores import pairs

    scores, draws = read_csv(job.input.scores), read_frame(job.input.draws, "draws")[0]
    write_csv(job.output.pairs, pairs(scores, draws, job.settings.level))
