# A run's check, its export as an archive, and its comparison with another's.
# `results` are all of figures/, tables/ and texts/, and the scores, predictions.csv, slides.csv and
# heatmaps of each study and cohort.


rule check:
    """Say how the inputs are read, and what the run would cost."""
    input:
        settings=settings_file(checks.check),
    log:
        "<logs>/check.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/check.py"


rule describe_cohorts:
    """Say in short how the inputs were read, for the page."""
    input:
        settings=settings_file(checks.describe_cohorts),
    output:
        text="<results>/texts/check.txt",
    log:
        "<logs>/describe_cohorts.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_paragraphs.py"


rule write_archive:
    """Pack the small results, with pseudonyms for slides and patients."""
    input:
        provenance="<results>/provenance.json",
        results=each("<results>/{file}", exhibits.results),
        settings=settings_file(exhibits.write_archive),
    output:
        archive="<results>/archive.zip",
    log:
        "<logs>/write_archive.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_archive.py"


rule export:
    """An archive to share."""
    input:
        "<results>/archive.zip",


rule compare_archives:
    """Compare this run's archive with the one in `verify.archive`."""
    input:
        now="<results>/archive.zip",
        settings=settings_file(exhibits.compare_archives),
    output:
        differences="<results>/verification.csv",
        coverage="<results>/compared.csv",
    log:
        "<logs>/compare_archives.log",
    localrule: True
    conda:
        ENV
    script:
        "../scripts/compare_archives.py"


rule verify:
    """Report the comparison of two archives. It has no output, so it reports every time."""
    input:
        differences="<results>/verification.csv",
        coverage="<results>/compared.csv",
        settings=settings_file(exhibits.verify),
    log:
        "<logs>/verify.log",
    retries: 0
    localrule: True
    conda:
        ENV
    script:
        "../scripts/verify.py"
