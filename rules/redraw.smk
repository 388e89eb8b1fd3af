# With `redraw`, an archive stands in for every rule that needs data or weights. Only
# report.smk runs after it. An archive from before answer.csv or the leaderboard's scores.json gets
# them from answer_cohort and write_leaderboard.


ruleorder: unpack_archive > answer_cohort


rule unpack_archive:
    """Unpack the archive's small results."""
    input:
        settings=settings_file(exhibits.unpack_archive),
    output:
        expand("<results>/{file}", file=plan.archive.inputs_for_redrawing()),
    log:
        "<logs>/unpack_archive.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/unpack_archive.py"
