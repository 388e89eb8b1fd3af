# Models that were trained on the cohort `source` meet the new slides of `cohort`.


rule predict_cohort:
    """Predict new bags by the mean of one model's folds and seeds."""
    input:
        weights=each(
            "<results>/slides/{source}/models/{model}/fold{fold}_seed{seed}.safetensors",
            predict.trained,
        ),
        trained_on=each("<results>/slides/{source}/slides.csv", predict.if_trained_here),
        roster=each("<results>/slides/{source}/folds/roster.parquet", predict.if_trained_here),
        table="<results>/slides/{cohort}/slides.csv",
        bags=each(BAG, cohorts.slides),
        settings=settings_file(predict.predict_cohort),
    output:
        slides="<results>/slides/{cohort}/predicted/{source}/{model}.slides.parquet",
        patches="<results>/slides/{cohort}/predicted/{source}/{model}.patches.parquet",
    log:
        "<logs>/predict_cohort/{cohort}/{source}/{model}.log",
    conda:
        ENV
    threads: THREADS
    resources:
        **estimated(predict.predicting),
        gpu=plan.devices.gpus,
    script:
        "../scripts/predict_cohort.py"


use rule predict_cohort as predict_cohort_on_cpu with:
    wildcard_constraints:
        model=plan.devices.cpu_models,
    resources:
        **estimated(predict.predicting),


ruleorder: predict_cohort_on_cpu > predict_cohort


rule list_new_predictions:
    """Join all models' predictions of the new bags, and apply each one's threshold."""
    input:
        slides=each(
            "<results>/slides/{cohort}/predicted/{source}/{model}.slides.parquet", predict.models
        ),
        validated=each(
            "<results>/slides/{source}/predictions/{model}/fold{fold}_seed{seed}.slides.parquet",
            predict.validated,
        ),
        settings=settings_file(predict.list_new_predictions),
    output:
        table="<results>/slides/{cohort}/predicted/{source}/predictions.csv",
    log:
        "<logs>/list_new_predictions/{cohort}/{source}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/list_new_predictions.py"


rule draw_new_heatmaps:
    """Draw one model's map of each new slide."""
    input:
        table="<results>/slides/{cohort}/slides.csv",
        slides=each(
            "<results>/slides/{cohort}/predicted/{source}/{model}.slides.parquet", predict.models
        ),
        patches=each(
            "<results>/slides/{cohort}/predicted/{source}/{model}.patches.parquet", predict.models
        ),
        thumbnails=each(THUMBNAIL, cohorts.pictured),
        slices=each(SLICES, scans.drawn),
        labels=each(PATCH_LABELS, cohorts.outlined),
        outlines=each(OUTLINES, cohorts.outlined),
        settings=settings_file(predict.draw_new_heatmaps),
    output:
        directory("<results>/slides/{cohort}/predicted/{source}/heatmaps/{model}"),
    log:
        "<logs>/draw_new_heatmaps/{cohort}/{source}/{model}.log",
    conda:
        ENV
    script:
        "../scripts/draw_heatmaps.py"
