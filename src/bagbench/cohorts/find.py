"""A cohort's slides, labels and outlines, checked before any job runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bagbench.cohorts.bucket import DOWNLOADS, list_bucket
from bagbench.cohorts.camelyon import (
    CAMELYON16,
    CAMELYON17,
    as_camelyon16,
    camelyon17,
    camelyon_inventory,
    label_tables,
    read_reference,
)
from bagbench.cohorts.files import OUTLINE_SUFFIXES, IdMatcher, suffix_of, walk
from bagbench.cohorts.inventory import Inventory, Slide, Source
from bagbench.cohorts.labels import Entry, Labels, read_labels
from bagbench.cohorts.missing import without_missing
from bagbench.cohorts.own import find_slides, own_inventory, with_masks
from bagbench.cohorts.positive import with_positive
from bagbench.cohorts.sheet import column_key
from bagbench.cohorts.stems import shared_stems
from bagbench.config.cohorts import (
    Camelyon16Cohort,
    Camelyon17Cohort,
    CamelyonCohort,
    Cohort,
    DemoCohort,
    FeaturesCohort,
    SlideFilesCohort,
)
from bagbench.config.columns import LABEL_ROLES
from bagbench.config.encoding import Tiling
from bagbench.io.errors import InputError, gathering, refuse_all, some, suggest
from bagbench.io.text import is_empty, parse_number
from bagbench.wsi.demo.layout import demo_files, reference_rows

if TYPE_CHECKING:
    from bagbench.cohorts.tiles.pool import TileCohort


def tile_cohort(cohort: Cohort, pools: dict[object, Any] | None = None) -> "TileCohort":
    from bagbench.cohorts.tiles.named import named_cohort  # these need numpy and Pillow
    from bagbench.cohorts.tiles.pcam import pcam_cohort

    if cohort.source == "pcam":
        return pcam_cohort(cohort, {} if pools is None else pools)
    assert cohort.source == "patches"
    problems: list[str] = []
    found = named_cohort(cohort, problems)
    refuse_all(f"the cohort '{cohort.name}' cannot be read", problems)
    return found


def take_inventory(
    cohort: Cohort, demo_folder: str = "demo", tiles: Callable[[Cohort], "TileCohort"] = tile_cohort
) -> Inventory:
    """Find a cohort's files, or raise one `InputError` that lists all that is wrong with them."""
    problems: list[str] = []
    with gathering(f"the cohort '{cohort.name}' cannot be read", problems):
        if cohort.source == "demo":
            found = _demo(cohort, demo_folder, problems)
        elif isinstance(cohort, CamelyonCohort):
            found = _camelyon(cohort, problems)
        elif cohort.of_tiles:
            found = tiles(cohort).inventory
        else:
            found = _own(cohort, problems)
        return _checked(cohort, found, problems)


def shared_inventory(cohort: Cohort, owner: Cohort, found: Inventory) -> Inventory:
    """The inventory of a cohort with `bags_of`. `found` is that of the bags' `owner`."""
    problems: list[str] = []
    with gathering(f"the cohort '{cohort.name}' cannot be read", problems):
        if cohort.takes_any_task:
            again = _own(cohort, problems)
        elif cohort.labels == owner.labels:
            again = replace(found, warnings=())
        else:
            files = {slide.id: [slide.file] for slide in found.slides if slide.file}
            again = own_inventory(cohort, files, _labels(cohort, problems), problems)
            again = _with_positive(cohort, again, problems)
        again = _with_patients_of(found, again)
        if cohort.labels == owner.labels:
            again = replace(again, unlisted=frozenset())
        if strangers := [slide.id for slide in again.slides if slide.id not in found.by_id]:
            problems.append(
                f"'{owner.name}' has no bag for {', '.join(strangers)}. List them there."
            )
        features = set(map(column_key, found.features))
        problems += [
            f"`{name}` is among the features of '{owner.name}', so it cannot be a label too. List "
            "it under that cohort's `columns.ignore`."
            for role, name in {**again.headers, **cohort.columns.named}.items()
            if role in LABEL_ROLES and column_key(name) in features
        ]
        problems += [
            f"`{name}` is a feature of '{owner.name}'. List it under its `columns.ignore`."
            for name in cohort.columns.clinical
            if column_key(name) in features
        ]
        if any(s.outline not in (None, found.by_id.get(s.id, s).outline) for s in again.slides):
            problems.append(f"its `columns.instance_label` must be that of '{owner.name}'.")
        return _checked(cohort, replace(again, of_scans=found.of_scans), problems)


def _with_patients_of(owner: Inventory, found: Inventory) -> Inventory:
    """A cohort whose table names no patients has those of the cohort whose bags it shares."""
    if found.has_patients:
        return found
    cases = {slide.id: slide.case_id for slide in owner.slides}
    return replace(
        found,
        slides=tuple(replace(s, case_id=cases.get(s.id, s.case_id)) for s in found.slides),
        has_patients=owner.has_patients,
        caseless=frozenset(s for s in found.caseless if cases.get(s) in owner.caseless),
    )


def _checked(cohort: Cohort, found: Inventory, problems: list[str]) -> Inventory:
    if not found.slides:
        kind = "slide" if cohort.has_pictures else "feature"
        other = ", which for CT and MRI is `volumes`" if cohort.source == "slides" else ""
        problems.append(
            f"{cohort.path}: there is no {kind} file here. Check `path` and `source`{other}."
        )
    elif any(not slide.fault for slide in found.missing) and not cohort.skip_missing_slides:
        problems.append(_missing_message(found, cohort))
    found = _with_groups(_with_overrides(found, cohort, problems), cohort, problems)
    if isinstance(cohort, SlideFilesCohort) and cohort.masks and not cohort.bags_of:
        found = with_masks(found, cohort.masks, problems)
    if cohort.unit == "patient":
        problems += _unpoolable(found)
    elif cohort.group_by != "slide_id":
        problems += _unnamed_patients(found, cohort)

    unlabelled = [s.id for s in found.slides if s.label is None and s.id not in found.unlisted]
    if unlabelled and found.labelled:
        warning = f"{len(unlabelled)} unlabelled, and left out of this task: {some(unlabelled)}"
        found = replace(found, warnings=(*found.warnings, warning))
    return found


def has_labels(cohort: Cohort) -> bool:
    """Whether the source or the label table gives labels. If not, feature files still may."""
    if cohort.is_public:
        return True
    try:
        return any(entry.label for entry in without_missing(_labels(cohort, []).entries, cohort))
    except InputError:  # the inventory reports it, with the cohort's other faults
        return False


def tiling_of(slide: Slide, cohort: Cohort, tiling: Tiling) -> dict[str, Any]:
    """The tiling settings of one slide, with its overrides applied in order."""
    settings = tiling.model_dump()
    for override in cohort.overrides:
        if any(map(IdMatcher([slide.id]), override.slides)):
            settings |= override.model_dump(exclude={"slides", "mpp"}, exclude_none=True)
    return settings


def placing_of(slide: Slide, cohort: FeaturesCohort) -> dict[str, Any]:
    """The config's settings for a feature file's positions and scale."""
    fallback = {"fallback_mpp": cohort.mpp} if cohort.mpp else {}
    return {"step": cohort.patch_step, "side": cohort.patch_side, "mpp": slide.mpp, **fallback}


def groups_of(slide: Slide, cohort: Cohort) -> dict[str, str]:
    """The meaning of outline groups. In CAMELYON alone, a shape in no group is a cut-out."""
    if isinstance(cohort, CamelyonCohort | DemoCohort):
        return {"none": "cutout", **cohort.outline_groups}
    named_so = any(c.pattern.fullmatch(slide.id.lower()) for c in (CAMELYON16, CAMELYON17))
    return {**({"none": "camelyon"} if named_so else {}), **cohort.outline_groups}


def _demo(cohort: DemoCohort, folder: str, problems: list[str]) -> Inventory:
    files = [Source(f"{folder}/{file}") for file in demo_files(cohort.demo_slides)]
    entries = [Entry(n, *row) for n, row in enumerate(reference_rows(cohort.demo_slides), start=1)]
    tables = label_tables(CAMELYON16, files)
    found = camelyon_inventory(CAMELYON16, files, entries, tables, problems)
    slides = tuple(replace(slide, partly_outlined=False) for slide in found.slides)
    return replace(found, slides=slides, benchmark=None)


def _camelyon(cohort: Camelyon16Cohort | Camelyon17Cohort, problems: list[str]) -> Inventory:
    challenge = camelyon17(cohort.itc) if cohort.source == "camelyon17" else CAMELYON16
    files = walk(cohort.path, "path") if cohort.path else []
    if cohort.annotations:
        files = [file for file in files if suffix_of(file) not in (*OUTLINE_SUFFIXES, ".zip")]
        files = list(dict.fromkeys([*files, *walk(cohort.annotations, "annotations")]))
    remote: Sequence[Source] = []
    if cohort.download:
        downloads = Path(DOWNLOADS).absolute()
        if any(Path(file.path).absolute().is_relative_to(downloads) for file in files):
            problems.append(
                f"{cohort.path}: bagbench replaces files under {DOWNLOADS}/, so your own cannot "
                "lie there. Move them, or remove `path` or `download`."
            )
        else:
            remote = list_bucket(cohort.bucket, cohort.source.upper())
    tables = [str(Path(table).expanduser()) for table in cohort.label_tables]
    tables = tables or [*label_tables(challenge, remote)[:1], *label_tables(challenge, files)]
    entries = [entry for table in tables for entry in read_reference(challenge, table, problems)]
    found = camelyon_inventory(challenge, files, entries, tables, problems, remote)
    if challenge is CAMELYON16 and cohort.group_by == "case_id":  # one layout alone has `center`
        found = replace(found, slides=tuple(replace(s, columns={}) for s in found.slides))
    return found


def _labels(cohort: Cohort, problems: list[str]) -> Labels:
    if not cohort.labels:
        return Labels()
    return read_labels(cohort.label_tables, problems, cohort.columns.named, cohort.kind.roles)


def _own(cohort: Cohort, problems: list[str]) -> Inventory:
    if cohort.source == "volumes":
        from bagbench.cohorts.scans.cohort import scans_inventory  # it is slow to import

        return scans_inventory(cohort, problems)
    try:
        labels = _labels(cohort, problems)
    except InputError as error:  # the files may have faults too
        problems.append(str(error))
        labels = Labels()
    if cohort.source == "slides":
        files = find_slides(str(cohort.path), labels.entries)
        found = own_inventory(cohort, files, labels, problems, cohort.annotations)
    else:
        assert cohort.source == "features"
        from bagbench.cohorts.imported.cohort import features_inventory  # it is slow to import

        found = features_inventory(cohort, labels, problems)
    found = _with_positive(cohort, found, problems)
    if isinstance(cohort, FeaturesCohort) and cohort.copy_of:
        return as_camelyon16(found, bool(cohort.bags_of), problems)
    return found


def _with_positive(cohort: Cohort, found: Inventory, problems: list[str]) -> Inventory:
    def has_lesion(slide: Slide) -> bool:
        if slide.outline is None:
            return False
        from bagbench.cohorts.truth import marks_a_lesion  # it is slow to import

        return marks_a_lesion(slide.outline, groups_of(slide, cohort))

    return with_positive(cohort, found, has_lesion, problems)


def _unnamed_patients(found: Inventory, cohort: Cohort) -> Iterator[str]:
    """Problems where ids look like several slides of one patient, and no patient is named."""
    groups = {  # a region's `case_id` is its slide
        s.case_id if s.case_id in found.caseless else s.id: s.columns.get(
            cohort.group_by, s.case_id
        )
        for s in found.labelled
    }
    divided = [
        " and ".join(f"'{slide}'" for slide in same[:2])
        for same in shared_stems(groups if found.caseless else ())
        if found.caseless.intersection(same) and len({groups[slide] for slide in same}) > 1
    ]
    if divided:
        yield (
            f"some ids look like several slides of one patient, and nothing says whose they are: "
            f"{some(divided, 3)}. A patient in both training and test flatters every score. Give "
            "each slide's patient in a column `case_id` of the cohort's `labels`, or name that "
            "column as `columns.case_id`. If each slide is of another patient, set "
            "`columns: {case_id: slide_id}`."
        )


def _unpoolable(found: Inventory) -> list[str]:
    if not found.has_patients:
        return [
            "`unit: patient` needs to know the patients. Name their column as `columns.case_id`."
        ]
    slides = defaultdict(list)
    for slide in found.labelled:
        slides[slide.case_id].append(slide)
    return [
        f"the patient '{case}' has slides with different labels: {some([s.id for s in own])}. Give "
        "them one label, or use `unit: slide`."
        for case, own in slides.items()
        if len({(slide.label, slide.time) for slide in own}) > 1
    ]


def _missing_message(found: Inventory, cohort: Cohort) -> str:
    names = [slide.id for slide in found.missing if not slide.fault]
    place = cohort.path or getattr(cohort, "bucket", "the demo's folder")
    message = (
        f"{' and '.join(found.label_files)}: no file under {place} for "
        f"{', '.join(map(repr, names))}. Add the files, correct the ids, or set the cohort's "
        "`skip_missing_slides: true`."
    )
    spare = {parse_number(slide.id): slide.id for slide in found.slides if slide.label is None}
    for name in names:
        if (value := parse_number(name)) is not None and value in spare:
            return (
                f"{message} A spreadsheet may have turned '{spare[value]}' into '{name}': format "
                "the column as text."
            )
    return message


def _with_overrides(found: Inventory, cohort: Cohort, problems: list[str]) -> Inventory:
    slides = dict(found.by_id)
    match = IdMatcher([*slides, *(slide.id for slide in found.missing)])
    changes: list[tuple[str, list[str], dict[str, Any]]] = [
        ("partly_outlined", cohort.partly_outlined, {"partly_outlined": True}),
        *(("overrides", o.slides, {"mpp": o.mpp} if o.mpp else {}) for o in cohort.overrides),
    ]
    for setting, names, change in changes:
        for name in names:
            if (slide := match(name)) is None:
                problems.append(
                    f"`{setting}` names '{name}', which is no slide. Correct it, and put an id "
                    "of digits in quotes."
                )
            elif slide in slides:
                slides[slide] = replace(slides[slide], **change)
    return replace(found, slides=tuple(slides.values()))


def _with_groups(found: Inventory, cohort: Cohort, problems: list[str]) -> Inventory:
    """Check `group_by`, and give its column the name as the config spells it."""
    name, key = cohort.group_by, column_key(cohort.group_by)
    if name in ("case_id", "slide_id") or not found.labelled:
        return found
    columns = {column for slide in found.labelled for column in slide.columns}
    if key not in columns:
        choices = ["case_id", *sorted(columns)]
        problems.append(f"`group_by`: the labels have no column '{name}'. {suggest(name, choices)}")
    elif empty := [s.id for s in found.labelled if is_empty(s.columns.get(key, ""))]:
        problems.append(f"`group_by`: '{name}' is empty for {', '.join(empty)}. Fill it in.")
    slides = [
        replace(slide, columns={name if c == key else c: v for c, v in slide.columns.items()})
        for slide in found.slides
    ]
    return replace(found, slides=tuple(slides))
