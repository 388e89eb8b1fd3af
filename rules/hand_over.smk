# The one file that `bagbench apply` needs.


rule hand_over:
    """Put the model with the best validation score into one file, with its threshold and card."""
    input:
        weights=each(
            "<results>/slides/{cohort}/models/{model}/fold{fold}_seed{seed}.safetensors",
            slides.all_runs,
        ),
        facts="<results>/slides/{cohort}/facts.json",
        scores="<results>/slides/{cohort}/scores.csv",
        predictions="<results>/slides/{cohort}/predictions.csv",
        answer="<results>/slides/{cohort}/answer.csv",
        baselines="<results>/slides/{cohort}/baselines.csv",
        slides="<results>/slides/{cohort}/slides.csv",
        bags_to_restore=each(BAG, slides.deleted_bags),
        encoder=each(ENCODER, slides.if_encoded),
        settings=settings_file(slides.hand_over),
    output:
        model="<results>/slides/{cohort}/model.zip",
    log:
        "<logs>/hand_over/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/hand_over.py"
