# Shifted Mean bags, and the Bayes estimator's answer for each test set.


rule generate_bags:
    output:
        train=f"{STUDY}/bags/{{dataset}}/train.parquet",
        val=f"{STUDY}/bags/{{dataset}}/val.parquet",
    log:
        f"{LOGS}/generate_bags/{{study}}/{{dataset}}.log",
    conda:
        ENV
    resources:
        **sized(size_of_training_bags),
    params:
        data=data_of,
        dataset=lambda wildcards: vars(dataset_of(wildcards)),
        code=code("generate_bags"),
    script:
        "../scripts/generate_bags.py"


rule generate_test_bags:
    output:
        f"{STUDY}/bags/test/delta{{delta}}.parquet",
    log:
        f"{LOGS}/generate_test_bags/{{study}}/delta{{delta}}.log",
    conda:
        ENV
    resources:
        **sized(size_of_test_bags),
    params:
        data=data_of,
        n=lambda wildcards: plan_of(wildcards).settings.n_test,
        delta=delta_of,
        code=code("generate_test_bags"),
    script:
        "../scripts/generate_test_bags.py"


rule predict_bayes:
    input:
        rules.generate_test_bags.output[0],
    output:
        f"{STUDY}/predictions/bayes/delta{{delta}}.parquet",
    log:
        f"{LOGS}/predict_bayes/{{study}}/delta{{delta}}.log",
    conda:
        ENV
    resources:
        **sized(size_of_inputs),
    params:
        code=code("predict_bayes"),
    script:
        "../scripts/predict_bayes.py"
