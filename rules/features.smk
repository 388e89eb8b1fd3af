# The cohorts, and the account of what became of each slide.

import re
from dataclasses import asdict
from functools import cache
from urllib.parse import unquote

from bagbench.names import encode
from bagbench.planning.cohorts import take_inventory
from bagbench.planning.features_chapter import features_chapter
from bagbench.planning.links import plain_path

SLIDES = f"{OUT}/slides"
COHORTS = {cohort.name: cohort for cohort in settings.slides.cohorts if cohort.available}
SKIPPED = [cohort.name for cohort in settings.slides.cohorts if not cohort.available]


wildcard_constraints:
    cohort="[^/]+",
    slide="[^/]+",


def warn_of_cohort(name, text):
    if workflow.is_main_process:
        logger.warning(f"Warning, cohort '{name}': {text}")


def one_of(names):
    """A wildcard constraint that only these names meet."""
    return "|".join(map(re.escape, names)) or "(?!)"


def user_file(path):
    """A user's file as an input; no file if `path` is None."""
    return [] if path is None else plain_path(str(path), f"{SLIDES}/.links")


@cache
def inventory(name):
    """A cohort's slides. They are looked for when first needed, as every job parses this file."""
    if name not in COHORTS:
        refuse(f"no cohort named '{name}' has its `path` set.")
    try:
        found = take_inventory(COHORTS[name], f"{SLIDES}/{name}/generated")
    except InputError as error:
        refuse(error)
    for warning in found.warnings:
        warn_of_cohort(name, warning)
    return found


def slide_of(wildcards):
    slides = inventory(wildcards.cohort).by_id
    name = unquote(wildcards.slide)
    return slides.get(name) or refuse(f"the cohort '{wildcards.cohort}' has no slide '{name}'.")


def files_of(name, folder, suffix, slides=None):
    slides = inventory(name).slides if slides is None else slides
    return [f"{SLIDES}/{name}/{folder}/{encode(slide.id)}{suffix}" for slide in slides]


def bag_files(name):
    return files_of(name, "bags", ".parquet")


def truth_files(name):
    outlined = [slide for slide in inventory(name).slides if slide.outline]
    return [
        *files_of(name, "patch_labels", ".parquet", outlined),
        *files_of(name, "outlines", ".geojson", outlined),
    ]


def thumbnail_files(name):
    return [] if COHORTS[name].source == "features" else files_of(name, "thumbnails", ".jpg")


def slide_table(name):
    return f"{SLIDES}/{name}/slides.csv"


def is_borrowed(name, slide):
    """Whether the slide's encode job fetches it, and deletes it afterwards."""
    return COHORTS[name].download == "discard" and slide.file.md5 is not None


def slide_files(name):
    """The images that stay on disk, by slide id."""
    slides = [] if COHORTS[name].source == "features" else inventory(name).slides
    return {s.id: user_file(s.file.path) for s in slides if not is_borrowed(name, s)}


def slide_records(wildcards):
    """The inventory without its paths, so that it is the same wherever the files lie."""
    found = inventory(wildcards.cohort)
    fallback = COHORTS[wildcards.cohort].mpp
    return [
        asdict(slide)
        | {"file": bool(slide.file), "outline": bool(slide.outline), "mpp": slide.mpp or fallback}
        for slide in (*found.slides, *found.missing)
    ]


def label_tables(wildcards):
    tables = (inventory(name).label_files for name in COHORTS)
    return {f"labels_{index}": list(map(user_file, files)) for index, files in enumerate(tables)}


for name in SKIPPED:
    warn_of_cohort(name, "skipped, as its `path` is not set.")
if COHORTS:
    catalogue.chapters.append(features_chapter(list(COHORTS.values()), SKIPPED))
else:
    why_empty["features"] = why_empty["slides"] = (
        f"no cohort has its files. Set `path` for {' or '.join(SKIPPED)} under `slides.cohorts`; "
        "for CAMELYON, `download: discard` fetches the slides instead"
    )


include: "features_encode.smk"
include: "features_import.smk"


rule label_patches:
    input:
        bag=f"{SLIDES}/{{cohort}}/bags/{{slide}}.parquet",
        outline=lambda wildcards: user_file(slide_of(wildcards).outline.path),
    output:
        labels=f"{SLIDES}/{{cohort}}/patch_labels/{{slide}}.parquet",
        outlines=f"{SLIDES}/{{cohort}}/outlines/{{slide}}.geojson",
    log:
        f"{LOGS}/label_patches/{{cohort}}/{{slide}}.log",
    conda:
        ENV
    params:
        member=lambda wildcards: slide_of(wildcards).outline.member,
        groups=lambda wildcards: COHORTS[wildcards.cohort].outline_groups,
        threshold=settings.slides.tumour_fraction,
        code=code("label_patches"),
    script:
        "../scripts/label_patches.py"


rule list_slides:
    input:
        lambda wildcards: bag_files(wildcards.cohort) + truth_files(wildcards.cohort),
    output:
        f"{SLIDES}/{{cohort}}/slides.csv",
    log:
        f"{LOGS}/list_slides/{{cohort}}.log",
    localrule: True
    conda:
        ENV
    params:
        slides=slide_records,
        class_names=lambda wildcards: inventory(wildcards.cohort).class_names,
        code=code("list_slides"),
    script:
        "../scripts/list_slides.py"


rule tabulate_cohorts:
    input:
        unpack(label_tables),
        slides=[slide_table(name) for name in COHORTS],
    output:
        summary=multiext(f"{OUT}/tables/cohort_summary", *TABLE_SUFFIXES),
        problems=multiext(f"{OUT}/tables/slide_problems", *TABLE_SUFFIXES),
    log:
        f"{LOGS}/tabulate_cohorts.log",
    localrule: True
    conda:
        ENV
    params:
        cohorts=list(COHORTS),
        code=code("tabulate_cohorts"),
    script:
        "../scripts/tabulate_cohorts.py"
