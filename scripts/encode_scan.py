from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.bags.store import write_bags
    from bagbench.io.sources import Source
    from bagbench.volumes.encode import encode_scan
    from bagbench.volumes.slices import Slicing
    from bagbench.wsi.empty import write_bad_bag
    from bagbench.wsi.encoder import Encoder
    from bagbench.wsi.faults import BadSlideError

    given = job.settings
    files = [[Source(*file) for file in sequence] for sequence in given.files]
    encoder = Encoder(job.input.encoder[0], job.device(), given.precision)
    try:
        bag = encode_scan(given.scan, files, Slicing(**given.slicing), encoder, given.is_stated)
    except BadSlideError as error:
        write_bad_bag(job.output.bag, str(error))
    else:
        write_bags(job.output.bag, bag)
        if bag.settings["modality_is_evident"]:
            job.did_without("is_stated")
