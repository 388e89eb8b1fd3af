# A run's provenance, its export as an archive, and its comparison with another's.


rule write_provenance:
    input:
        catalogue.target(),
    output:
        f"{OUT}/provenance.json",
    log:
        f"{LOGS}/write_provenance.log",
    localrule: True
    conda:
        ENV
    params:
        settings=settings.model_dump(mode="json"),
        code=code("write_provenance"),
    script:
        "../scripts/write_provenance.py"


rule write_archive:
    input:
        rules.write_provenance.output[0],
    output:
        f"{OUT}/archive.zip",
    log:
        f"{LOGS}/write_archive.log",
    localrule: True
    conda:
        ENV
    params:
        own_models=own_models(),
        code=code("write_archive"),
    script:
        "../scripts/write_archive.py"


rule compare_archives:
    input:
        archived=archive_to_verify,
        now=rules.write_archive.output[0],
    output:
        f"{OUT}/verification.csv",
    log:
        f"{LOGS}/compare_archives.log",
    localrule: True
    conda:
        ENV
    params:
        files=lambda wildcards: Archive.open(archive_to_verify(wildcards)).files,
        tolerance=settings.verify.tolerance,
        code=code("compare_archives"),
    script:
        "../scripts/compare_archives.py"


rule export:
    input:
        rules.write_archive.output,


# It has no output, so it reports every time, and its failure deletes nothing.
rule verify:
    input:
        rules.compare_archives.output,
    log:
        f"{LOGS}/verify.log",
    retries: 0
    localrule: True
    conda:
        ENV
    params:
        tolerance=settings.verify.tolerance,
    script:
        "../scripts/verify.py"
