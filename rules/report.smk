# What a run shows. Each study's `exhibits.py` lists its figures, tables and texts, with the inputs
# of each. They read small results alone, which are the outputs of these rules:
#
#   Synthetic   score_synthetic, bootstrap_synthetic, score_assumptions, score_replicates,
#               gather_handcrafted, pick_examples
#   Slides      list_splits, summarise_slides, list_predictions, answer_cohort, list_training,
#               gather_learning_curve, score_posteriors, compare_cohorts, pick_example_slides,
#               score_baselines, describe_patients, score_survival, score_outside
#   Both        write_leaderboard
#
# One table reads other tables: the verdicts of several cohorts.

IN_REPORT = {
    "caption": "caption.rst",
    "category": ask(exhibits.chapter),
    "labels": ask(exhibits.labels),
}


rule answer_cohort:
    """Score the choice of a model within each fold: a cohort's headline."""
    input:
        facts="<results>/slides/{cohort}/facts.json",
        scores="<results>/slides/{cohort}/scores.csv",
        predictions="<results>/slides/{cohort}/predictions.csv",
        splits="<results>/slides/{cohort}/splits.csv",
        settings=settings_file(exhibits.answer_cohort),
    output:
        table="<results>/slides/{cohort}/answer.csv",
    log:
        "<logs>/answer_cohort/{cohort}.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/answer_cohort.py"


rule draw_figure:
    """Draw one figure, and store its numbers."""
    input:
        unpack(ask(exhibits.inputs)),
        settings=settings_file(exhibits.draw_figure),
    output:
        report("<results>/figures/{figure}.pdf", subcategory="Figures", **IN_REPORT),
        "<results>/figures/{figure}.png",
        "<results>/figures/{figure}.csv",
    log:
        "<logs>/draw_figure/{figure}.log",
    wildcard_constraints:
        figure=exhibits.names("figures"),
    localrule: True
    conda:
        ENV
    params:
        caption=ask(exhibits.caption),
    script:
        "../scripts/draw_figure.py"


rule write_table:
    """Write one table in three forms."""
    input:
        unpack(ask(exhibits.inputs)),
        settings=settings_file(exhibits.write_table),
    output:
        report("<results>/tables/{table}.csv", subcategory="Tables", **IN_REPORT),
        "<results>/tables/{table}.md",
        "<results>/tables/{table}.tex",
    log:
        "<logs>/write_table/{table}.log",
    wildcard_constraints:
        table=exhibits.names("tables"),
    localrule: True
    conda:
        ENV
    params:
        caption=ask(exhibits.caption),
    script:
        "../scripts/write_table.py"


rule write_text:
    """Write paragraphs that follow from the results."""
    input:
        unpack(ask(exhibits.inputs)),
        settings=settings_file(exhibits.write_text),
    output:
        report("<results>/texts/{text}.txt", subcategory="Texts", **IN_REPORT),
    log:
        "<logs>/write_text/{text}.log",
    wildcard_constraints:
        text=exhibits.names("texts"),
    localrule: True
    conda:
        ENV
    params:
        caption=ask(exhibits.caption),
    script:
        "../scripts/write_text.py"


rule write_config:
    """Write the settings, with their defaults filled in."""
    input:
        settings=settings_file(exhibits.write_config),
    output:
        config="<results>/config.yaml",
    log:
        "<logs>/write_config.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_config.py"


# A run's archive brings its own, and a leaderboard's has none.
if not plan.archive or plan.archive.kind == "leaderboard":

    rule write_provenance:
        """Gather the records of the jobs behind every figure, table, score and heatmap."""
        input:
            results=each("<results>/{file}", exhibits.results),
            settings=settings_file(exhibits.write_provenance),
        output:
            provenance="<results>/provenance.json",
        log:
            "<logs>/write_provenance.log",
        localrule: True
        conda:
            ENV
        script:
            "../scripts/write_provenance.py"


rule write_index:
    """Put everything in figures/, tables/ and texts/ on one page."""
    input:
        exhibits=each("<results>/{file}", exhibits.shown),
        config="<results>/config.yaml",
        provenance="<results>/provenance.json",
        settings=settings_file(exhibits.write_index),
    output:
        page="<results>/index.html",
    log:
        "<logs>/write_index.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_index.py"
