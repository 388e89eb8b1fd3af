from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.config.synthetic import ShiftedMean
    from bagbench.io.csv import write_csv
    from bagbench.studies.shifted_mean.handcrafted import score_handcrafted

    device = job.device(gpu=False)
    data = ShiftedMean(**job.settings.data)
    write_csv(
        job.output[0], score_handcrafted(data, job.settings.deltas, job.settings.n_test, device)
    )
