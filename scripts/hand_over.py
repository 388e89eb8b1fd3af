from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.runtime.bundle import write_bundle
    from bagbench.scoring.new_slides import Trained
    from bagbench.studies.own_cohort.results import Results

    given, results = job.settings, Results(**job.named_inputs)
    best, files = results.contenders[0], zip(given.runs, job.input.weights, strict=True)
    weights = [file for run, file in files if run["model"] == best]
    trained = Trained(best, weights, job.input.slides, given.bags)
    encoder = next(iter(job.input.encoder), None)
    variants = getattr(given, "variants", {})
    card = given.card | ({"variant_of": variants[best]} if best in variants else {})
    write_bundle(job.output[0], results, trained, card, encoder)
