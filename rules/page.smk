# The resolved config, and the page that shows everything.

from dataclasses import asdict


rule write_config:
    output:
        f"{OUT}/config.yaml",
    log:
        f"{LOGS}/write_config.log",
    localrule: True
    conda:
        ENV
    params:
        settings=settings.model_dump(mode="json"),
        code=code("write_config"),
    script:
        "../scripts/write_config.py"


rule write_index:
    input:
        exhibits=reported_exhibits(),
        config=rules.write_config.output[0],
        provenance=f"{OUT}/provenance.json",
    output:
        f"{OUT}/index.html",
    log:
        f"{LOGS}/write_index.log",
    localrule: True
    conda:
        ENV
    params:
        name=settings.name,
        chapters=[asdict(chapter) for chapter in catalogue.chapters],
        code=code("write_index"),
        template=data_digest("page/index.html.j2"),
    script:
        "../scripts/write_index.py"
