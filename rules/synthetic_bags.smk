# Shifted Mean bags, and the Bayes estimator's answer for each test set.


rule generate_bags:
    output:
        train=f"{SYNTHETIC}/bags/{{dataset}}/train.parquet",
        val=f"{SYNTHETIC}/bags/{{dataset}}/val.parquet",
    log:
        f"{LOGS}/generate_bags/{{dataset}}.log",
    conda:
        ENV
    params:
        data=study.data.model_dump(),
        dataset=lambda wildcards: vars(dataset_of(wildcards)),
        code=code("generate_bags"),
    script:
        "../scripts/generate_bags.py"


rule generate_test_bags:
    output:
        f"{SYNTHETIC}/bags/test/delta{{delta}}.parquet",
    log:
        f"{LOGS}/generate_test_bags/delta{{delta}}.log",
    conda:
        ENV
    params:
        data=study.data.model_dump(),
        n=study.n_test,
        delta=delta_of,
        code=code("generate_test_bags"),
    script:
        "../scripts/generate_test_bags.py"


rule predict_bayes:
    input:
        rules.generate_test_bags.output[0],
    output:
        f"{SYNTHETIC}/predictions/bayes/delta{{delta}}.parquet",
    log:
        f"{LOGS}/predict_bayes/delta{{delta}}.log",
    conda:
        ENV
    params:
        code=code("predict_bayes"),
    script:
        "../scripts/predict_bayes.py"


rule pick_examples:
    input:
        f"{SYNTHETIC}/bags/test/delta{number(study.size_sweep.delta)}.parquet",
    output:
        f"{SYNTHETIC}/examples.csv",
    log:
        f"{LOGS}/pick_examples.log",
    conda:
        ENV
    params:
        code=code("pick_examples"),
    script:
        "../scripts/pick_examples.py"
