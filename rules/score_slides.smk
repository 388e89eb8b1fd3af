# From a cohort's predictions to its scores, intervals and heatmaps.

MEASURES = ["scores", "summary", "seeds", "ways", "histograms", "draws", "contrasts"]
SUMMARIES = ["scores", "summary", "differences", "maps", "histograms", "contrasts"]


rule score_slides:
    """Score one model's predictions and maps in all folds, and resample them."""
    input:
        slides=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.slides.parquet",
            slides.runs_of,
        ),
        patches=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.patches.parquet",
            slides.runs_of,
        ),
        splits="<results>/slides/{cohort}/splits.csv",
        truth="<results>/slides/{cohort}/measures/truth.parquet",
        settings=settings_file(slides.score_slides),
    output:
        expand("<results>/slides/{{cohort}}/measures/{{model}}/{name}.parquet", name=MEASURES),
    log:
        "<logs>/score_slides/{cohort}/{model}.log",
    conda:
        ENV
    resources:
        **estimated(scoring),
    script:
        "../scripts/score_slides.py"


rule summarise_slides:
    """Join the models' scores, and take their differences."""
    input:
        **{
            name: each(
                f"<results>/slides/{{cohort}}/measures/{{model}}/{name}.parquet", slides.models
            )
            for name in MEASURES
        },
        settings=settings_file(slides.summarise_slides),
    output:
        expand("<results>/slides/{{cohort}}/{name}.csv", name=SUMMARIES),
    log:
        "<logs>/summarise_slides/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/summarise_slides.py"


rule list_predictions:
    """Join all models' predictions."""
    input:
        slides=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.slides.parquet",
            slides.all_runs,
        ),
        settings=settings_file(slides.list_predictions),
    output:
        table="<results>/slides/{cohort}/predictions.csv",
    log:
        "<logs>/list_predictions/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/list_predictions.py"


rule score_posteriors:
    """Score the weight posteriors of Fig. 3."""
    input:
        slides=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.slides.parquet",
            slides.posterior_runs,
        ),
        splits="<results>/slides/{cohort}/splits.csv",
        settings=settings_file(slides.score_posteriors),
    output:
        scores="<results>/slides/{cohort}/posteriors.csv",
        differences="<results>/slides/{cohort}/posterior_differences.csv",
    log:
        "<logs>/score_posteriors/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/score_posteriors.py"


rule score_sizes:
    """Choose and score a model's fits on fewer training patients."""
    input:
        roster="<results>/slides/{cohort}/folds/roster.parquet",
        bags_to_restore=each(BAG, slides.deleted_bags),
        folds=each("<results>/slides/{cohort}/folds/fold{fold}.parquet", slides.smaller_runs),
        histories=each(
            "<results>/slides/{cohort}/fits/{model}/fold{fold}_seed{seed}/{cell}/history.parquet",
            slides.smaller_fits,
        ),
        weights=each(
            "<results>/slides/{cohort}/fits/{model}/fold{fold}_seed{seed}/{cell}/weights.safetensors",
            slides.smaller_fits,
        ),
        settings=settings_file(slides.score_sizes),
    output:
        table="<results>/slides/{cohort}/measures/{model}/sizes.csv",
    log:
        "<logs>/score_sizes/{cohort}/{model}.log",
    conda:
        ENV
    threads: THREADS
    resources:
        **estimated(slides.scoring_sizes),
    script:
        "../scripts/score_sizes.py"


rule gather_learning_curve:
    """Join the scores on fewer patients with those on all."""
    input:
        smaller=each(
            "<results>/slides/{cohort}/measures/{model}/sizes.csv", slides.models_with_sizes
        ),
        scores="<results>/slides/{cohort}/scores.csv",
        splits="<results>/slides/{cohort}/splits.csv",
        settings=settings_file(slides.gather_learning_curve),
    output:
        table="<results>/slides/{cohort}/learning_curve.csv",
    log:
        "<logs>/gather_learning_curve/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/gather_learning_curve.py"


rule compare_cohorts:
    """Compare cohorts that have the same patients, labels and splits."""
    input:
        splits=each("<results>/slides/{cohort}/splits.csv", slides.studied_cohorts),
        summary=each(
            "<results>/slides/{cohort}/measures/{model}/summary.parquet", slides.studied_models
        ),
        draws=each(
            "<results>/slides/{cohort}/measures/{model}/draws.parquet", slides.studied_models
        ),
        seeds=each(
            "<results>/slides/{cohort}/measures/{model}/seeds.parquet", slides.studied_models
        ),
        settings=settings_file(slides.compare_cohorts),
    output:
        table="<results>/slides/comparisons.csv",
    log:
        "<logs>/compare_cohorts.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/compare_cohorts.py"


rule pick_example_slides:
    """Pick the test slides that Figs 1 and 2 show."""
    input:
        slides="<results>/slides/{cohort}/slides.csv",
        splits="<results>/slides/{cohort}/splits.csv",
        patches=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.patches.parquet",
            slides.first_seed_runs,
        ),
        thumbnails=each(THUMBNAIL, cohorts.pictured),
        labels=each(PATCH_LABELS, cohorts.outlined),
        outlines=each(OUTLINES, cohorts.outlined),
        settings=settings_file(slides.pick_example_slides),
    output:
        examples="<results>/slides/{cohort}/examples.parquet",
    log:
        "<logs>/pick_example_slides/{cohort}.log",
    conda:
        ENV
    script:
        "../scripts/pick_example_slides.py"


rule draw_heatmaps:
    """Draw one model's map of each test slide. The model `chosen` is each fold's choice."""
    input:
        table="<results>/slides/{cohort}/slides.csv",
        slides=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.slides.parquet",
            slides.first_seed_runs,
        ),
        patches=each(
            "<results>/slides/{cohort}/predictions/{model}/fold{fold}_seed{seed}.patches.parquet",
            slides.first_seed_runs,
        ),
        thumbnails=each(THUMBNAIL, cohorts.pictured),
        slices=each(SLICES, scans.drawn),
        labels=each(PATCH_LABELS, cohorts.outlined),
        outlines=each(OUTLINES, cohorts.outlined),
        settings=settings_file(slides.draw_heatmaps),
    output:
        directory("<results>/slides/{cohort}/heatmaps/{model}"),
    log:
        "<logs>/draw_heatmaps/{cohort}/{model}.log",
    conda:
        ENV
    script:
        "../scripts/draw_heatmaps.py"
