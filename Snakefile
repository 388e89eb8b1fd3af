# bagbench: two studies of multiple instance learning, from raw input to final figure.

from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")


# The demo applies only when no other config is given, so its reduced budgets never leak.
if not workflow.config_settings.configfiles:

    configfile: str(Path(workflow.basedir) / "config.yaml")


include: "rules/common.smk"


if archive:

    include: "rules/redraw.smk"

else:

    include: "rules/studies.smk"


include: "rules/page.smk"


rule all:
    default_target: True
    input:
        catalogue.target(),
        f"{OUT}/index.html",


rule synthetic:
    input:
        study_target("synthetic"),


rule slides:
    input:
        study_target("slides"),


rule features:
    input:
        study_target("features"),


rule figures:
    input:
        catalogue.exhibits("figure"),


rule tables:
    input:
        catalogue.exhibits("table"),


onsuccess:
    announce_page()
