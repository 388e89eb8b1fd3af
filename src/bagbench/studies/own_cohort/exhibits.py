"""The part of `index.html` that shows what became of each cohort's slides."""

from collections.abc import Sequence
from dataclasses import replace

from bagbench.config.cohorts import Cohort
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.report.words import in_scan_words


def features_chapter(cohorts: Sequence[Cohort], skipped: Sequence[str]) -> Chapter:
    """`skipped` names the cohorts whose path is not set."""
    notes = [f"The cohort '{name}' was skipped, as its `path` is not set." for name in skipped]
    notes += [
        f"The cohort '{cohort.name}' is a demo. Its slides are generated and show no real tissue, "
        "so its scores say nothing about real slides."
        for cohort in cohorts
        if cohort.source == "demo"
    ]
    tables = [
        Exhibit(
            "tables/cohort_summary",
            "Cohorts",
            "Classes, cases and patches are counted over the slides that could be read. Outlined "
            "slides have complete outlines or patch labels. The CSV has the label table's digest.",
        ),
        Exhibit(
            "tables/slide_problems",
            "Slides to look at",
            "Bad slides, which training refuses unless they are skipped, and slides that are "
            "unlabelled or have a remark on their tissue, features or outlines. The CSV names "
            "each slide, with the whole reason and its fix.",
        ),
    ]
    sheets = [
        Exhibit(
            f"figures/slide_checks_{cohort.name}",
            f"Check pictures of {cohort.name}",
            _sheet_caption(cohort),
        )
        for cohort in cohorts
        if cohort.has_pictures and not cohort.bags_of
    ]
    files = [f"slides/{cohort.name}/slides.csv" for cohort in cohorts]
    files += [
        f"slides/{c.name}/composition.csv" for c in cohorts if c.source == "pcam" and not c.bags_of
    ]
    say = in_scan_words if all(cohort.of_scans for cohort in cohorts) else str
    tables = [
        replace(table, title=say(table.title), caption=say(table.caption)) for table in tables
    ]
    return Chapter(
        say("Slides and their bags"), ("features", "slides"), notes, tables + sheets, files
    )


def _sheet_caption(cohort: Cohort) -> str:
    if cohort.source == "volumes":
        return (
            "Numbered slices of up to 12 bags, which the CSV names in this order, with masks "
            f"outlined. slides/{cohort.name}/checks/ has every scan's picture."
        )
    if cohort.of_tiles:
        return (
            "Up to 12 bags, which the CSV names in this order, with tumour tiles outlined. "
            f"slides/{cohort.name}/thumbnails/ has every bag's picture."
        )
    return (
        "The tissue found, the grid of patches and the tumour outlines, for up to 12 slides, "
        f"which the CSV names in this order. slides/{cohort.name}/checks/ has every slide's "
        "picture at full size."
    )


def check_chapter() -> Chapter:
    text = Exhibit("texts/check", "Columns, labels and splits", "The `check` target has more.")
    return Chapter("How the inputs were read", ("slides",), exhibits=[text])
