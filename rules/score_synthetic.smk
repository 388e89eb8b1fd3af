# The synthetic studies' scores. Among the predictions are Bayes's, whose `dataset` is its shift.


rule score_synthetic:
    """Score every model's predictions and instance scores."""
    input:
        predictions=each("<results>/{study}/predictions/{model}/{dataset}.parquet", synthetic.runs),
        settings=settings_file(synthetic.score_synthetic),
    output:
        scores="<results>/{study}/scores.csv",
        summary="<results>/{study}/summary.csv",
        localisation="<results>/{study}/localisation.csv",
        maps="<results>/{study}/example_maps.csv",
    log:
        "<logs>/score_synthetic/{study}.log",
    conda:
        ENV
    script:
        "../scripts/score_synthetic.py"


rule bootstrap_synthetic:
    """Resample the test bags for each model's gap to Bayes."""
    input:
        predictions=each("<results>/{study}/predictions/{model}/{dataset}.parquet", synthetic.runs),
        settings=settings_file(synthetic.bootstrap_synthetic),
    output:
        differences="<results>/{study}/differences.csv",
        draws="<results>/{study}/draws.parquet",
    log:
        "<logs>/bootstrap_synthetic/{study}.log",
    conda:
        ENV
    script:
        "../scripts/bootstrap_synthetic.py"


rule pair_synthetic:
    """Take the paired difference of every two models, from their shared resamples."""
    input:
        scores="<results>/{study}/scores.csv",
        draws="<results>/{study}/draws.parquet",
        settings=settings_file(synthetic.pair_synthetic),
    output:
        pairs="<results>/{study}/pairs.csv",
    log:
        "<logs>/pair_synthetic/{study}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/pair_synthetic.py"


rule score_replicates:
    """Score the further seeds of chosen points."""
    input:
        predictions=each(
            "<results>/synthetic/predictions/{model}/{dataset}.parquet", synthetic.replicates
        ),
        settings=settings_file(synthetic.score_replicates),
    output:
        scores="<results>/synthetic/replicates.csv",
    log:
        "<logs>/score_replicates.log",
    conda:
        ENV
    script:
        "../scripts/score_replicates.py"


rule score_assumptions:
    """Score the tests of the MIL assumption."""
    input:
        predictions=each(
            "<results>/gap/assumptions/predictions/{model}/{dataset}.parquet",
            synthetic.assumption_runs,
        ),
        settings=settings_file(synthetic.score_assumptions),
    output:
        aurocs="<results>/gap/assumptions/aurocs.csv",
    log:
        "<logs>/score_assumptions.log",
    conda:
        ENV
    script:
        "../scripts/score_assumptions.py"


rule pick_examples:
    """Pick the test bags that Fig. 2 shows."""
    input:
        bags=each("<results>/synthetic/bags/test/delta{delta}.parquet", synthetic.usual_delta),
        settings=settings_file(synthetic.pick_examples),
    output:
        examples="<results>/synthetic/examples.csv",
    log:
        "<logs>/pick_examples.log",
    conda:
        ENV
    script:
        "../scripts/pick_examples.py"


rule score_handcrafted:
    """Score the models with handcrafted weights, on bags with a block of `r` instances."""
    input:
        settings=settings_file(synthetic.score_handcrafted),
    output:
        scores="<results>/synthetic/handcrafted/r{r}.csv",
    log:
        "<logs>/score_handcrafted/r{r}.log",
    conda:
        ENV
    threads: THREADS
    script:
        "../scripts/score_handcrafted.py"


rule gather_handcrafted:
    """Join the handcrafted models' scores of all block sizes."""
    input:
        panels=each("<results>/synthetic/handcrafted/r{r}.csv", synthetic.handcrafted_blocks),
        settings=settings_file(synthetic.gather_handcrafted),
    output:
        scores="<results>/synthetic/handcrafted.csv",
    log:
        "<logs>/gather_handcrafted.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/gather_handcrafted.py"
