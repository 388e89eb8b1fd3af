# Scores on the shared test set, and their bootstrap against the Bayes estimator.


rule score_synthetic:
    input:
        predictions_of,
    output:
        scores=f"{STUDY}/scores.csv",
        summary=f"{STUDY}/summary.csv",
        localisation=f"{STUDY}/localisation.csv",
        maps=f"{STUDY}/example_maps.csv",
    log:
        f"{LOGS}/score_synthetic/{{study}}.log",
    conda:
        ENV
    params:
        runs=lambda wildcards: plan_of(wildcards).runs,
        code=code("score_synthetic"),
    script:
        "../scripts/score_synthetic.py"


rule bootstrap_synthetic:
    input:
        predictions_of,
    output:
        differences=f"{STUDY}/differences.csv",
        draws=f"{STUDY}/draws.parquet",
    log:
        f"{LOGS}/bootstrap_synthetic/{{study}}.log",
    conda:
        ENV
    params:
        runs=lambda wildcards: plan_of(wildcards).runs,
        bootstrap=lambda wildcards: plan_of(wildcards).settings.bootstrap.model_dump(),
        code=code("bootstrap_synthetic"),
    script:
        "../scripts/bootstrap_synthetic.py"
