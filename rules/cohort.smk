# What a cohort's bags hold, whichever rule made them. Its label table is read while planning.


rule label_patches:
    """Label a bag's patches from the slide's outlines."""
    input:
        bag="<results>/slides/{cohort}/bags/{slide}.parquet",
        generated=each(GENERATED, features.outline_if_generated),
        downloaded=each("downloads/{file}", features.outline_if_downloaded),
        settings=settings_file(features.label_patches),
    output:
        labels="<results>/slides/{cohort}/patch_labels/{slide}.parquet",
        outlines="<results>/slides/{cohort}/outlines/{slide}.geojson",
    log:
        "<logs>/label_patches/{cohort}/{slide}.log",
    wildcard_constraints:
        cohort=one_of([*cohorts.scanned, *features.folders, *features.tables]),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/label_patches.py"


rule list_slides:
    """List every slide with its label, and what became of it."""
    input:
        bags=each(BAG, cohorts.slides),
        labels=each(PATCH_LABELS, cohorts.outlined),
        outlines=each(OUTLINES, cohorts.outlined),
        settings=settings_file(features.list_slides),
    output:
        table="<results>/slides/{cohort}/slides.csv",
    log:
        "<logs>/list_slides/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/list_slides.py"


rule gather_truth:
    """Join all patch labels in one file."""
    input:
        slides="<results>/slides/{cohort}/slides.csv",
        bags=each(BAG, cohorts.labelled),
        labels=each(PATCH_LABELS, cohorts.outlined),
        outlines=each(OUTLINES, cohorts.outlined),
        settings=settings_file(slides.gather_truth),
    output:
        truth="<results>/slides/{cohort}/measures/truth.parquet",
    log:
        "<logs>/gather_truth/{cohort}.log",
    conda:
        ENV
    script:
        "../scripts/gather_truth.py"


rule draw_check:
    """Draw one slide's tissue, patches and outlines."""
    input:
        bag="<results>/slides/{cohort}/bags/{slide}.parquet",
        thumbnail="<results>/slides/{cohort}/thumbnails/{slide}.jpg",
        tissue="<results>/slides/{cohort}/tissue/{slide}.png",
        labels=each("<results>/slides/{cohort}/patch_labels/{slide}.parquet", features.if_outlined),
        outlines=each("<results>/slides/{cohort}/outlines/{slide}.geojson", features.if_outlined),
        settings=settings_file(features.draw_check),
    output:
        picture="<results>/slides/{cohort}/checks/{slide}.jpg",
    log:
        "<logs>/draw_check/{cohort}/{slide}.log",
    wildcard_constraints:
        cohort=one_of(cohorts.scanned),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/draw_check.py"


rule draw_contact_sheet:
    """Set a few slides' check pictures side by side."""
    input:
        slides="<results>/slides/{cohort}/slides.csv",
        checks=each("<results>/slides/{cohort}/checks/{slide}.jpg", features.checked),
        thumbnails=each(THUMBNAIL, cohorts.pictured),
        slices=each(SLICES, scans.drawn),
        bags=each(BAG, cohorts.if_assembled),
        labels=each(PATCH_LABELS, tiles.if_tiled),
        outlines=each(OUTLINES, tiles.if_tiled),
        settings=settings_file(features.draw_contact_sheet),
    output:
        multiext("<results>/figures/slide_checks_{cohort}", ".pdf", ".png", ".csv"),
    log:
        "<logs>/draw_contact_sheet/{cohort}.log",
    wildcard_constraints:
        cohort=one_of(cohorts.available),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/draw_contact_sheet.py"


rule tabulate_cohorts:
    """Count each cohort's slides, and list those to look at."""
    input:
        slides=each("<results>/slides/{cohort}/slides.csv", cohorts.names),
        left_out=each("<results>/slides/{cohort}/left_out.csv", tiles.names),
        settings=settings_file(features.tabulate_cohorts),
    output:
        summary=expand("<results>/tables/cohort_summary.{form}", form=["csv", "md", "tex"]),
        problems=expand("<results>/tables/slide_problems.{form}", form=["csv", "md", "tex"]),
    log:
        "<logs>/tabulate_cohorts.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/tabulate_cohorts.py"
