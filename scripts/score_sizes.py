from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.csv import write_csv
    from bagbench.scoring.curves import score_sizes

    job.verify_bags(job.input.roster)
    given, device = job.settings, job.device(gpu=False)
    scores = score_sizes(given.model, given.runs, job.named_inputs, given.bags, device)
    write_csv(job.output[0], scores)
