# The figures and tables of the slide study. They need small stored results, and no cohort.


def slide_drawing(wildcards):
    drawings = slide_exhibits.drawings(slide_study, COHORTS[wildcards.cohort])
    return planned(drawings, wildcards.figure, "figure")


def result_tables(wildcards):
    planned(slide_exhibits.tables(slide_study, COHORTS[wildcards.cohort]), wildcards.table, "table")
    names = ["summary", "differences", "maps", "histograms"]
    names += ["posteriors"] if wildcards.table == "claims" and slide_study.variants else []
    return {name: f"{SLIDES}/{wildcards.cohort}/{name}.csv" for name in names}


rule draw_slides:
    input:
        unpack(lambda w: {k: f"{SLIDES}/{w.cohort}/{f}" for k, f in slide_drawing(w).files.items()}),
    output:
        multiext(f"{OUT}/figures/slides_{{cohort}}_{{figure}}", *FIGURE_SUFFIXES),
    log:
        f"{LOGS}/draw_slides/{{cohort}}/{{figure}}.log",
    wildcard_constraints:
        cohort=one_of(STUDIED),
        figure=r"fig\d",
    localrule: True
    conda:
        ENV
    params:
        function=lambda wildcards: slide_drawing(wildcards).function,
        arguments=lambda wildcards: slide_drawing(wildcards).arguments,
        code=lambda w: code("draw_slides", slide_drawing(w).function.rpartition(".")[0]),
    script:
        "../scripts/draw_slides.py"


rule draw_priors:
    output:
        multiext(f"{OUT}/figures/slides_fig4", *FIGURE_SUFFIXES),
    log:
        f"{LOGS}/draw_priors.log",
    localrule: True
    conda:
        ENV
    params:
        priors=slide_exhibits.priors(slide_study),
        code=code("draw_priors"),
    script:
        "../scripts/draw_priors.py"


rule tabulate_slides:
    input:
        unpack(result_tables),
        facts=f"{COHORT}/facts.json",
    output:
        multiext(f"{OUT}/tables/slides_{{cohort}}_{{table}}", *TABLE_SUFFIXES),
    log:
        f"{LOGS}/tabulate_slides/{{cohort}}/{{table}}.log",
    wildcard_constraints:
        cohort=one_of(STUDIED),
        table="[a-z0-9]+",
    localrule: True
    conda:
        ENV
    params:
        reduced=slide_exhibits.reduced(slide_study),
        code=code("tabulate_slides"),
        published=data_digest(slide_exhibits.PUBLISHED_FILE),
    script:
        "../scripts/tabulate_slides.py"
