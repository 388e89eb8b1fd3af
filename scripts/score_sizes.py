from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.curves import score_sizes

    job.verify_bags(job.input.roster)
    device = job.device(gpu=False)
    write_csv(
        job.output[0], score_sizes(job.settings.runs, job.named_inputs, job.settings.bags, device)
    )
