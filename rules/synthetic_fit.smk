# A fit per model, data set and pack of grid cells; then the choice among them.


rule fit_synthetic:
    input:
        train=rules.generate_bags.output.train,
        val=rules.generate_bags.output.val,
    output:
        history=f"{STUDY}/fits/{{model}}/{{dataset}}/{{cells}}/history.parquet",
        weights=f"{STUDY}/fits/{{model}}/{{dataset}}/{{cells}}/weights.safetensors",
    log:
        f"{LOGS}/fit_synthetic/{{study}}/{{model}}/{{dataset}}/{{cells}}.log",
    conda:
        ENV
    threads: settings.fit.threads
    resources:
        **sized(size_of_synthetic_fit, gpu=GPUS),
    params:
        model=lambda wildcards: vars(training_of(wildcards).spec),
        sgd=lambda wildcards: training_of(wildcards).sgd.model_dump(),
        cells=lambda wildcards: planned(training_of(wildcards).packs, wildcards.cells, "pack"),
        seed=lambda wildcards: dataset_of(wildcards).seed,
        code=lambda wildcards: code_with_model("fit_synthetic", training_of(wildcards).spec.name),
    script:
        "../scripts/fit_synthetic.py"


# One forward pass over the test set is not worth a place in a GPU queue.
rule select_synthetic:
    input:
        histories=fits_of("history.parquet"),
        weights=fits_of("weights.safetensors"),
        test=lambda w: f"{OUT}/{w.study}/bags/test/delta{number(dataset_of(w).delta)}.parquet",
    output:
        weights=f"{STUDY}/chosen/{{model}}/{{dataset}}.safetensors",
        predictions=f"{STUDY}/predictions/{{model}}/{{dataset}}.parquet",
    log:
        f"{LOGS}/select_synthetic/{{study}}/{{model}}/{{dataset}}.log",
    wildcard_constraints:
        dataset=r"n\d[^/]+",
    conda:
        ENV
    threads: settings.fit.threads
    resources:
        **sized(size_of_inputs),
    params:
        model=lambda wildcards: training_of(wildcards).spec.name,
        code=lambda w: code_with_model("select_synthetic", training_of(w).spec.name),
    script:
        "../scripts/select_synthetic.py"
