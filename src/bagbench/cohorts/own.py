"""A cohort of the user's own: slides or features, with a label table."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from bagbench.cohorts.dicom import find_series
from bagbench.cohorts.files import (
    FOREIGN_SUFFIXES,
    PICTURE_SUFFIXES,
    SLIDE_SUFFIXES,
    IdMatcher,
    find_outlines,
    id_of,
    one_each,
    suffix_of,
    walk,
)
from bagbench.cohorts.inheritance import for_slides
from bagbench.cohorts.inventory import Inventory, Slide, Source
from bagbench.cohorts.labels import Entry, Labels, match_entries, tables_at
from bagbench.cohorts.missing import doubts, without_missing
from bagbench.cohorts.patients import find_patients
from bagbench.cohorts.sheet import column_key, file_of
from bagbench.config.cohorts import Cohort
from bagbench.io.errors import refuse_all, some
from bagbench.io.text import parse_number
from bagbench.tasks.base import LabelCell, LabelSpec

_MASK_SUFFIXES = (*PICTURE_SUFFIXES, ".bmp", ".geojson", ".json", ".tif", ".tiff")


def find_slides(path: str, entries: Sequence[Entry], key: str = "path") -> dict[str, list[Source]]:
    """Slide files by id. A PNG or JPEG counts only if the table lists it and it has no slide.

    A format that OpenSlide cannot open is listed too, unless a converted copy has the same id.
    """
    slides, pictures, foreign, dicom = defaultdict(list), defaultdict(list), defaultdict(list), []
    for file in walk(path, key):
        if (suffix := suffix_of(file)) == ".dcm":
            dicom.append(file)
        elif suffix in SLIDE_SUFFIXES:
            slides[id_of(file.path)].append(file)
        elif suffix in PICTURE_SUFFIXES:
            pictures[id_of(file.path)].append(file)
        elif suffix in FOREIGN_SUFFIXES:
            foreign[id_of(file.path)].append(file)
    for name, file in find_series(dicom):
        slides[name].append(file)
    slides |= {name: files for name, files in foreign.items() if name not in slides}
    slide_of, picture_of = IdMatcher(slides), IdMatcher(pictures)
    listed = {picture_of(entry.id) for entry in entries if not slide_of(entry.id)}
    return {**{name: files for name, files in pictures.items() if name in listed}, **slides}


def find_images(folder: str, ids: Collection[str]) -> dict[str, str]:
    """The slides behind imported bags. An image that several bags could mean is of none."""
    match = IdMatcher(files := find_slides(folder, [Entry(0, s, "") for s in ids], "images"))
    uses = Counter((names := {slide: match(slide) for slide in ids}).values())
    own = {s: files[name] for s, name in names.items() if name and (uses[name] == 1 or name == s)}
    problems = [] if own else [f"no slide is named after a bag, such as {some(list(ids), 3)}."]
    images = one_each(own, problems)
    refuse_all(f"{folder} cannot serve as `images`", problems)
    return {slide: image.path for slide, image in images.items()}


def own_inventory(
    cohort: Cohort,
    files: Mapping[str, list[Source]],
    labels: Labels,
    problems: list[str],
    annotations: str | None = None,
) -> Inventory:
    """Join files, the entries of a label table and outlines by their ids."""
    table, chosen = " and ".join(cohort.label_tables) or str(cohort.path), one_each(files, problems)
    labels = for_slides(labels, chosen)
    used = [*map(column_key, [cohort.group_by, *cohort.columns.clinical]), "bounds_x", "bounds_y"]
    used += [] if cohort.splits else ["part"]
    listed = match_entries(without_missing(labels.entries, cohort), chosen, table, problems, used)
    cells = {name: LabelCell(e.row, e.label, tuple(e.times)) for name, e in listed.items()}
    asked = LabelSpec(table, labels.headers, cohort.positive, cohort.negative, bool(cohort.task))
    reading = cohort.kind.read(cells, asked, problems)
    entries = {name: listed.get(name, Entry(0, name, "")) for name in sorted({*chosen, *listed})}
    column = labels.headers.get(cohort.kind.roles[0][0], "label")
    problems += doubts(reading, listed, cohort, f"{table}, `{column}`")
    warnings: list[str] = []
    patients, caseless = _patients(cohort, entries, labels.headers, table, problems, warnings)
    outlines = _outlines(annotations, chosen, problems, warnings)

    slides, idle = [], []
    for name, entry in entries.items():
        if name not in chosen and name not in reading.labels:
            idle.append(Slide(name, patients.get(name, name)))
            continue
        part = entry.columns.get("part")  # with `localisation`, as in an earlier slides.csv
        slide = Slide(
            name,
            patients.get(name, name),
            reading.labels.get(name),
            chosen.get(name),
            outlines.get(name),
            partly_outlined=entry.columns.get("localisation") == "partial",
            part=part if part in ("train", "test") else None,
            mpp=entry.mpp,
            columns=entry.columns,
            note=entry.note or reading.notes.get(name, ""),
            time=reading.times.get(name),
            origin=_origin(entry),
        )
        slides.append(slide)
    if idle:
        rows = (f"'{slide.id}' (row {entries[slide.id].row})" for slide in idle)
        warnings.append(f"{table}: these have no label and no file: {', '.join(rows)}.")
    return Inventory(
        slides=tuple(slide for slide in slides if slide.file),
        missing=tuple(slide for slide in slides if not slide.file),
        idle=tuple(idle),
        task=reading.task,
        column=column,
        headers=labels.headers,
        has_patients=bool(patients),
        caseless=caseless,
        unlisted=frozenset(chosen.keys() - listed.keys() if cohort.bags_of and listed else ()),
        label_files=tuple(dict.fromkeys(str(file_of(t)) for t in tables_at(cohort.label_tables))),
        warnings=tuple(warnings),
        interpretation=(*labels.interpretation, *reading.remarks),
    )


def _origin(entry: Entry) -> tuple[float, float] | None:
    x, y = (parse_number(entry.columns.get(f"bounds_{axis}", "")) for axis in "xy")
    return None if x is None or y is None or math.isnan(x + y) else (x, y)


def with_masks(found: Inventory, path: str, problems: list[str]) -> Inventory:
    """A mask is named after its slide, with or without an ending such as `_mask`."""
    match, masks = IdMatcher(found.by_id), defaultdict(list)
    for file in (file for file in walk(path, "masks") if suffix_of(file) in _MASK_SUFFIXES):
        name = id_of(file.path)
        if slide := match(name) or match(re.sub(r"(?i)([-_. ](tissue|mask|seg))+$", "", name)):
            masks[slide].append(file)
    if not masks:
        problems.append(
            f"{path}: no mask is named after a slide. Name each <slide_id>.png or "
            "<slide_id>.geojson, or remove `masks`."
        )
    chosen, warnings = one_each(masks, problems), found.warnings
    if lacking := [slide.id for slide in found.slides if slide.id not in chosen]:
        warnings += (
            f"these have no mask, so their tissue is found by `tiling`: {', '.join(lacking)}.",
        )
    slides = tuple(replace(slide, mask=chosen.get(slide.id)) for slide in found.slides)
    return replace(found, slides=slides, warnings=warnings)


def _patients(
    cohort: Cohort,
    entries: Mapping[str, Entry],
    headers: Mapping[str, str],
    table: str,
    problems: list[str],
    warnings: list[str],
) -> tuple[dict[str, str], frozenset[str]]:
    """Each slide's patient, and the slides whose patient is not given."""
    written = {name: entry.case_id for name, entry in entries.items()}
    named = cohort.columns.case_id
    are_own = named == "slide_id" or headers.get("case_id", "") == headers.get("slide_id")
    silent = {name for name, case in written.items() if not case and not are_own}
    repeats_ids = not named and all(case in ("", name) for name, case in written.items())
    if repeats_ids or (are_own and cohort.unit == "slide"):  # as in an earlier slides.csv
        written = dict.fromkeys(written, "")
    found = find_patients(written, warnings)
    caseless = frozenset(silent - found.keys())
    rows = sorted((entry for entry in entries.values() if entry.row), key=lambda entry: entry.row)
    if (empty := [str(e.row) for e in rows if e.id in caseless]) and found:
        alike = [e.label == above.label != "" for above, e in pairwise(rows) if e.id in caseless]
        if len(alike) == len(empty) > 2 and all(alike) and any(written.values()):
            problems.append(
                f"{table}: the patient is empty in row {some(empty)}, each with the label of the "
                "row above, as when cells were merged. Fill in every row, with the slide's own id "
                "where its patient is unknown."
            )
        warnings.append(
            f"{table}: the case is empty in row {', '.join(empty)}, so each such slide counts as "
            "a patient of its own."
        )
    return found, caseless


def _outlines(
    path: str | None, slides: Mapping[str, Source], problems: list[str], warnings: list[str]
) -> dict[str, Source]:
    if path is None:
        return {}
    match = IdMatcher(slides)
    matched: dict[str, list[Source]] = defaultdict(list)
    strangers: list[str] = []
    for name, sources in find_outlines(walk(path, "annotations")).items():
        if slide := match(name):
            matched[slide] += sources
        else:
            strangers += map(str, sources)
    if not matched:
        problems.append(
            f"{path}: no outline is named after a slide. Name each <slide_id>.xml or "
            "<slide_id>.geojson, or remove `annotations`."
        )
    elif strangers:
        warnings.append(f"these outlines are named after no slide: {', '.join(strangers)}.")
    return one_each(matched, problems)
