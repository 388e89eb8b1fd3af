# bagbench: two studies of multiple instance learning, from raw input to final figure.

from pathlib import Path

from snakemake.utils import min_version

from bagbench.workflow.frozen_config import freeze_config

min_version("9.27")


# The demo applies only when no other config is given, so its reduced budgets never leak.
if not workflow.configfiles:

    configfile: str(Path(workflow.basedir) / "config.yaml")


include: "rules/common.smk"
include: "rules/report.smk"


if plan.archive:

    include: "rules/redraw.smk"

else:

    include: "rules/generate.smk"
    include: "rules/fit_synthetic.smk"
    include: "rules/score_synthetic.smk"
    include: "rules/archive.smk"


if not plan.leaderboard.is_stored:

    include: "rules/leaderboard.smk"


if plan.slides:

    include: "rules/encode.smk"
    include: "rules/import.smk"
    include: "rules/tiles.smk"
    include: "rules/scans.smk"
    include: "rules/cohort.smk"
    include: "rules/fit_slides.smk"
    include: "rules/score_slides.smk"
    include: "rules/review.smk"
    include: "rules/predict.smk"
    include: "rules/clinical.smk"
    include: "rules/hand_over.smk"


rule all:
    """Every result, and index.html."""
    default_target: True
    input:
        target("all"),


rule synthetic:
    """The synthetic study and the gap benchmark."""
    input:
        target("synthetic"),


rule slides:
    """The slide study."""
    input:
        target("slides"),


rule features:
    """The slides' bags and check pictures, without training."""
    input:
        target("features"),
        each(BAG, cohorts.every_slide) if plan.slides else [],


rule predict:
    """Predictions for new slides."""
    input:
        target("predict"),


rule leaderboard:
    """The standings, and leaderboard.zip."""
    input:
        target("leaderboard"),


rule figures:
    """Every figure."""
    input:
        target("figures"),


rule tables:
    """Every table."""
    input:
        target("tables"),


onstart:
    directives.start()
    if workflow.non_local_exec:
        freeze_config(config, workflow.config_settings)


onsuccess:
    directives.finish()
