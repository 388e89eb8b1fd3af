# A set gives its test predictions and splits, and the file whose features are fingerprinted: a
# generator's test bags, or a cohort's folds/description.parquet.


rule write_leaderboard:
    """Compare the trained models and the rivals on each set, and archive them all."""
    input:
        sets=each("<results>/{file}", plan.leaderboard.inputs),
        settings=settings_file(plan.leaderboard.write_leaderboard),
    output:
        scores="<results>/leaderboard/scores.json",
        archive="<results>/leaderboard.zip",
    log:
        "<logs>/write_leaderboard.log",
    conda:
        ENV
    resources:
        **estimated(reading),
    script:
        "../scripts/write_leaderboard.py"
