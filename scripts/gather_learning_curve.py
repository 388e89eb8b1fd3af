from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.curves import learning_curve

    write_csv(job.output[0], learning_curve(**job.named_inputs, metrics=job.settings.metrics))
