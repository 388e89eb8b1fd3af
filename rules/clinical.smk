# What a clinical paper asks beyond the score. `scored` is a cohort, or the folder that score_outside
# gives the tables of one.


rule score_baselines:
    """Score the site and the covariates without the image, and what the image adds."""
    input:
        facts="<results>/slides/{cohort}/facts.json",
        scores="<results>/slides/{cohort}/scores.csv",
        predictions="<results>/slides/{cohort}/predictions.csv",
        splits="<results>/slides/{cohort}/splits.csv",
        description="<results>/slides/{cohort}/folds/description.parquet",
        settings=settings_file(clinical.score_baselines),
    output:
        table="<results>/slides/{cohort}/baselines.csv",
    log:
        "<logs>/score_baselines/{cohort}.log",
    conda:
        ENV
    resources:
        **estimated(scoring),
    script:
        "../scripts/score_baselines.py"


rule describe_patients:
    """Describe the patients, and score each subgroup of them."""
    input:
        facts="<results>/slides/{scored}/facts.json",
        scores="<results>/slides/{scored}/scores.csv",
        predictions="<results>/slides/{scored}/predictions.csv",
        splits="<results>/slides/{scored}/splits.csv",
        settings=settings_file(clinical.describe_patients),
    output:
        characteristics="<results>/slides/{scored}/characteristics.csv",
        subgroups="<results>/slides/{scored}/subgroups.csv",
    log:
        "<logs>/describe_patients/{scored}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/describe_patients.py"


rule score_survival:
    """Estimate hazard ratios, and the AUROC at three times."""
    input:
        facts="<results>/slides/{scored}/facts.json",
        scores="<results>/slides/{scored}/scores.csv",
        predictions="<results>/slides/{scored}/predictions.csv",
        splits="<results>/slides/{scored}/splits.csv",
        settings=settings_file(clinical.score_survival),
    output:
        hazards="<results>/slides/{scored}/hazards.csv",
        horizons="<results>/slides/{scored}/horizons.csv",
    log:
        "<logs>/score_survival/{scored}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/score_survival.py"


rule score_outside:
    """Score a labelled cohort by the models of another."""
    input:
        table="<results>/slides/{cohort}/slides.csv",
        predictions="<results>/slides/{cohort}/predicted/{source}/predictions.csv",
        models=each(
            "<results>/slides/{cohort}/predicted/{source}/{model}.slides.parquet", predict.models
        ),
        settings=settings_file(predict.score_outside),
    output:
        **{
            name: f"<results>/slides/{{cohort}}/predicted/{{source}}/scored/{name}.csv"
            for name in ["answer", "scores", "differences", "predictions", "splits"]
        },
        summary="<results>/slides/{cohort}/predicted/{source}/summary.csv",
        facts="<results>/slides/{cohort}/predicted/{source}/scored/facts.json",
    log:
        "<logs>/score_outside/{cohort}/{source}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/score_outside.py"
