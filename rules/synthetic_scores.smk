# Scores on the shared test set, and their bootstrap against the Bayes estimator.


rule score_synthetic:
    input:
        [f"{SYNTHETIC}/{file}" for file in plan.predictions()],
    output:
        scores=f"{SYNTHETIC}/scores.csv",
        summary=f"{SYNTHETIC}/summary.csv",
    log:
        f"{LOGS}/score_synthetic.log",
    conda:
        ENV
    params:
        runs=plan.runs,
        code=code("score_synthetic"),
    script:
        "../scripts/score_synthetic.py"


rule bootstrap_synthetic:
    input:
        rules.score_synthetic.input,
    output:
        differences=f"{SYNTHETIC}/differences.csv",
        draws=f"{SYNTHETIC}/draws.parquet",
    log:
        f"{LOGS}/bootstrap_synthetic.log",
    conda:
        ENV
    params:
        runs=plan.runs,
        bootstrap=study.bootstrap.model_dump(),
        code=code("bootstrap_synthetic"),
    script:
        "../scripts/bootstrap_synthetic.py"


rule score_handcrafted:
    output:
        f"{SYNTHETIC}/handcrafted/r{{r}}.csv",
    log:
        f"{LOGS}/score_handcrafted/r{{r}}.log",
    wildcard_constraints:
        r=r"\d+",
    conda:
        ENV
    threads: settings.fit.threads
    params:
        data=lambda wildcards: {**study.data.model_dump(), "r": int(wildcards.r)},
        deltas=sorted(study.handcrafted.delta),
        n_test=study.n_test,
        code=code("score_handcrafted"),
    script:
        "../scripts/score_handcrafted.py"


rule gather_handcrafted:
    input:
        expand(rules.score_handcrafted.output, r=plan.handcrafted_blocks),
    output:
        f"{SYNTHETIC}/handcrafted.csv",
    log:
        f"{LOGS}/gather_handcrafted.log",
    localrule: True
    conda:
        ENV
    params:
        code=code("gather_handcrafted"),
    script:
        "../scripts/gather_handcrafted.py"
