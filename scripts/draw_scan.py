from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.io.sources import Source
    from bagbench.studies.own_cohort.scan_pictures import draw_scan
    from bagbench.volumes.slices import Slicing

    given = job.settings
    files = [[Source(*file) for file in sequence] for sequence in given.files]
    scan = given.scan, files, Slicing(**given.slicing)
    marks = given.labels, given.mask and Source(*given.mask), given.lesion_values
    draw_scan(job.output.check, job.output.slices, *scan, *marks, given.fault)
