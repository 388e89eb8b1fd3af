# The resolved config, and the page that shows everything.

from dataclasses import asdict

from bagbench.planning.captions import caption_file


def reported_exhibits():
    """Every exhibit's files; the first of each goes into `snakemake --report`, with its caption."""
    files = []
    for chapter in catalogue.chapters:
        for exhibit in chapter.exhibits:
            first, *others = (f"{OUT}/{file}" for file in exhibit.files)
            if workflow.is_main_process:
                first = report(
                    first,
                    caption=caption_file(exhibit.caption),
                    category=chapter.title,
                    subcategory=f"{exhibit.kind.capitalize()}s",
                    labels={"Title": exhibit.title},
                )
            files += [first, *others]
    return files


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
