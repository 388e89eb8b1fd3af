# The page for a pathologist. Its pictures come from draw_heatmaps, which has the slides open.


rule write_review:
    """List a cohort's test slides with the worst errors first."""
    input:
        facts="<results>/slides/{cohort}/facts.json",
        predictions="<results>/slides/{cohort}/predictions.csv",
        slides=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.slides.parquet",
            slides.first_seed_runs,
        ),
        heatmaps=each("<results>/slides/{cohort}/heatmaps/{model}", slides.if_drawn),
        settings=settings_file(slides.write_review),
    output:
        page="<results>/slides/{cohort}/review.html",
    log:
        "<logs>/write_review/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_review.py"
