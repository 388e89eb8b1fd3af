# What only the paper's own study has: the bags of Fig. 2, and the handcrafted models.

SYNTHETIC = f"{OUT}/synthetic"
plan = plans["synthetic"]
study = plan.settings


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
