from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.find import tile_cohort
    from bagbench.config.cohorts import parse_cohort
    from bagbench.config.slides import Heatmaps
    from bagbench.studies.own_cohort.heatmaps import Run, write_heatmaps

    tiles = {}
    if job.settings.cohort_of_tiles:
        found = tile_cohort(parse_cohort(job.settings.cohort_of_tiles))
        sources = {tile.id: tile.source for tile in found.tiles}
        tiles = {(p.slide_id, p.x, p.y): sources[p.patch] for p in found.places}
    files = zip(job.settings.runs, job.input.slides, job.input.patches, strict=True)
    write_heatmaps(
        job.output[0],
        [Run(run["model"], run["fold"], slides, patches) for run, slides, patches in files],
        job.input.table,
        Path(job.settings.folder),
        {slide: image for slide, image in job.settings.images.items() if Path(image).exists()},
        job.settings.origins,
        Heatmaps(**job.settings.heatmaps),
        tiles,
        job.settings.review,
    )
