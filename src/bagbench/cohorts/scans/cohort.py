"""A cohort of scans: their labels, their patients, and the bags that are cut from them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bagbench.cohorts.columns import column_named
from bagbench.cohorts.inventory import Inventory, Slide
from bagbench.cohorts.labels import Entry, Labels, read_labels
from bagbench.cohorts.own import own_inventory
from bagbench.cohorts.patients import find_patients, patient_key
from bagbench.cohorts.positive import with_positive
from bagbench.cohorts.scans.files import (
    READING,
    Found,
    ScanFinder,
    find_scans,
    is_mask,
    is_nifti,
    list_all,
)
from bagbench.cohorts.scans.masks import Marks, read_masks
from bagbench.cohorts.scans.slice_table import (
    find_slice_table,
    read_slice_table,
    slices_among_labels,
)
from bagbench.cohorts.sheet import file_of
from bagbench.cohorts.tiles.listing import Listed
from bagbench.config.cohorts import VolumesCohort
from bagbench.io.errors import InputError, some
from bagbench.io.sources import opening, remembered
from bagbench.tasks.classes import TWO_CLASSES
from bagbench.volumes.scan import runs_of
from bagbench.volumes.slices import Slicing, modality_of, open_scan, sample_of
from bagbench.wsi.faults import BadSlideError

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
_SAMPLED = 3  # NIfTI files whose values tell CT from MRI


@dataclass(frozen=True)
class Scans:
    """What the jobs need to know beyond the inventory, which lists bags."""

    found: Mapping[str, Found]
    marks: Mapping[str, Marks]
    faults: Mapping[str, str]  # of scans that planning knows to be bad. Each is one bad bag.
    slicing: Slicing


def scans_inventory(cohort: VolumesCohort, problems: list[str]) -> Inventory:
    warnings: list[str] = []
    files, masks = _scans_and_masks(cohort, warnings)
    scans, sequences = find_scans(files, cohort.sequences, cohort.plane, problems)
    if not scans:
        raise InputError(
            f"{cohort.path}: there is no NIfTI file or DICOM series here. Check `path`."
        )
    slicing = _slicing(cohort, scans, sequences, problems)
    labels, marks = _labels_and_marks(cohort, masks, scans, slicing.modality, problems, warnings)
    faults = {
        name: f for name in scans if (f := _fault(cohort, scans[name], marks.get(name), slicing))
    }
    labels = replace(labels, entries=list(_by_scan(labels, scans, slicing.modality)))
    firsts = {name: [scan.files[0][0]] for name, scan in scans.items()}
    found = _with_patients(own_inventory(cohort, firsts, labels, problems), scans, warnings)

    def has_lesion(scan: Slide) -> bool:
        return scan.id in marks and any(marks[scan.id].labels)

    said, found = found.interpretation, with_positive(cohort, found, has_lesion, problems)
    if cohort.region and found.labelled:
        if not marks:
            problems.append(
                f"{cohort.labels}: it labels whole scans, which does not say what a run of slices "
                "holds. Give masks or slice labels as `annotations`, or remove `region`."
            )
        warnings.append(f"regions take their slices' labels, and not those of {cohort.labels}.")
    by_slices = bool(marks and cohort.kind.has_classes and (cohort.region or not found.labelled))
    bags = list(_bags(found, scans, marks, faults, cohort.region, by_slices, has_lesion))
    if faults:
        warnings.append(f"these scans are bad, and slides.csv will say why: {some(list(faults))}.")
    return replace(
        found,
        slides=tuple(sorted(bags, key=lambda bag: bag.id)),
        task=TWO_CLASSES if by_slices else found.task,
        positive_is_guessed=found.positive_is_guessed and not by_slices,
        interpretation=said if by_slices else found.interpretation,
        warnings=(*found.warnings, *warnings),
        scans=Scans(scans, marks, faults, slicing),
    )


def _scans_and_masks(
    cohort: VolumesCohort, warnings: list[str]
) -> tuple[list[Listed], list[Listed]]:
    """Masks may lie among the scans, and are then known by their names or their folder."""
    files, place = list_all(str(cohort.path), "path"), cohort.annotations
    masks = list(filter(is_nifti, list_all(str(place), "annotations"))) if _of_masks(place) else []
    top, inner = (Path(str(path)).expanduser().resolve() for path in (cohort.path, place))

    def real(file: Listed) -> tuple[Path, str | None]:
        return Path(file.source.path).resolve(), file.source.member

    own = set(map(real, masks)) if not top.is_relative_to(inner) else set()
    scans = [f for f in files if not (is_nifti(f) and (is_mask(f) or real(f) in own))]
    if not place and (unused := [str(file.source) for file in files if is_mask(file)]):
        warnings.append(
            f"these are taken for masks, and not used: {some(unused, 3)}. If they mark lesions, "
            f"set `annotations: {cohort.path}`."
        )
    taken = {real(file) for file in scans if is_nifti(file)}
    return scans, [mask for mask in masks if real(mask) not in taken]


def _of_masks(place: str | None) -> bool:
    return bool(place) and file_of(str(place)).suffix.lower() not in _TABLES


def _labels_and_marks(
    cohort: VolumesCohort,
    masks: Sequence[Listed],
    scans: Mapping[str, Found],
    modality: str,
    problems: list[str],
    warnings: list[str],
) -> tuple[Labels, dict[str, Marks]]:
    """Slice labels may be in the label table itself, which then has several rows for a scan."""
    named, marks, is_of_slices = cohort.columns.named, dict[str, Marks](), False
    if _of_masks(cohort.annotations):
        marks = read_masks(cohort, masks, scans, modality, problems, warnings)
    elif cohort.annotations:
        table, columns = find_slice_table(cohort.annotations, cohort)
        marks = read_slice_table(cohort, table, columns, scans, modality, warnings)
    elif len(cohort.label_tables) == 1 and (of_slices := slices_among_labels(cohort)):
        table, columns = of_slices
        marks = read_slice_table(cohort, table, columns, scans, modality, warnings)
        names = [named["label"]] if "label" in named else ["label", "bag_label"]
        of_scans = {at for name in names for at in column_named(table.names, name)}
        if is_of_slices := cohort.kind.has_classes and of_scans <= {columns[2]}:
            named = {"label": table.header[columns[2]]} | named
    if not cohort.labels:
        return Labels(), marks
    labels = read_labels(cohort.label_tables, own := list[str](), named, cohort.kind.roles)
    # Regions have their own labels, so a table may be there for its other columns alone.
    problems += [p for p in own if not (cohort.region and "no column is named `label`" in p)]
    if is_of_slices:
        labels = replace(labels, entries=[replace(entry, label="") for entry in labels.entries])
    return labels, marks


def _slicing(
    cohort: VolumesCohort, scans: Mapping[str, Found], sequences: Sequence[str], problems: list[str]
) -> Slicing:
    modality = cohort.modality or ("ct" if cohort.window else _usual_modality(scans))
    if modality is None:
        problems.append(
            f"{cohort.path}: the scans could be CT or MRI. Set the cohort's `modality: ct` if "
            "they are in Hounsfield units, or `modality: mri` to scale each by its own values."
        )
    windows = cohort.windows if modality == "ct" else []
    if len(windows) > 1 and len(sequences) > 1:
        problems.append("the sequences take up the channels. Give the cohort one `window`.")
    return Slicing(modality or "mri", windows, list(sequences), cohort.plane, cohort.slice_size)


def _usual_modality(scans: Mapping[str, Found]) -> str | None:
    """That of two thirds of them, by DICOM's word and by the values of a few NIfTI files."""
    sound = [scan for scan in scans.values() if not scan.fault]
    votes = Counter[str | None](scan.modality for scan in sound if scan.modality)
    silent = [scan for scan in sound if not scan.modality]
    for scan in silent[:: (len(silent) - 1) // _SAMPLED + 1] if silent else ():
        votes.update(remembered((READING, "looks", scan.states), partial(_looks, scan)))
    usual, count = next(iter(votes.most_common(1)), ("mri", 0))
    return usual if usual in ("ct", "mri") and 3 * count >= 2 * votes.total() else None


def _looks(scan: Found) -> list[str | None]:
    with suppress(BadSlideError), opening() as opener:
        planes = open_scan(scan.files[0], opener).planes()
        thinned = [
            plane[:: len(plane) // 64 + 1, :: len(plane) // 64 + 1].copy() for _, plane in planes
        ]
        return [modality_of(sample_of(np.array(thinned, np.float32)))]
    return []


def _fault(cohort: VolumesCohort, scan: Found, marks: Marks | None, slicing: Slicing) -> str:
    if scan.fault:
        return scan.fault
    if scan.modality not in (None, slicing.modality):
        return f"it is of another modality than {slicing.modality.upper()}. Leave it out."
    if not runs_of("", scan.slices, cohort.region):
        return f"it has {scan.slices} slices, which is under half a `region`. Leave it out."
    return marks.fault if marks else ""


def _by_scan(labels: Labels, scans: Mapping[str, Found], modality: str) -> Iterator[Entry]:
    """A patient's row is each of their scans'."""
    ids = {entry.id for entry in labels.entries}
    find = ScanFinder(scans, modality, ids, "slide_id" not in labels.headers)
    owned, taken = {name: find(name) for name in ids}, set(map(patient_key, scans))
    are_patients = any(len(own) > 1 for own in owned.values())
    for entry in labels.entries:
        for name in owned[entry.id]:
            case = entry.id if are_patients and not scans[name].patient else ""
            yield replace(entry, id=name, case_id=entry.case_id or case)
        if not owned[entry.id]:  # another patient's series may have the same number
            is_taken = patient_key(entry.id) in taken
            yield replace(entry, id=f"patient {entry.id}") if is_taken else entry


def _with_patients(found: Inventory, scans: Mapping[str, Found], warnings: list[str]) -> Inventory:
    """DICOM's patient id stands wherever the table names no patient."""
    stated = {s.id: scans[s.id].patient for s in found.slides if s.id in found.caseless}
    if not (patients := find_patients({k: v for k, v in stated.items() if v}, warnings)):
        return found
    if len(patients) > 2 and len(set(patients.values())) == 1:
        warnings.append(
            "all DICOM series have one patient id. If it is a stand-in, give `labels` a column "
            "`case_id`, or set `columns: {case_id: slide_id}` if each scan is of another patient."
        )
    named = {scans[s.id].patient: s.case_id for s in found.slides if s.id not in found.caseless}
    cases = {scan: named.get(stated[scan], patient) for scan, patient in patients.items()}
    return replace(
        found,
        slides=tuple(replace(s, case_id=cases.get(s.id, s.case_id)) for s in found.slides),
        has_patients=True,
        caseless=found.caseless - cases.keys(),
    )


def _bags(
    found: Inventory,
    scans: Mapping[str, Found],
    marks: Mapping[str, Marks],
    faults: Mapping[str, str],
    region: int | None,
    by_slices: bool,
    has_lesion: Callable[[Slide], bool],
) -> Iterator[Slide]:
    """A scan without a mask is negative only if its label is, and no such scan has a lesion."""
    negatives = [scan for scan in found.slides if scan.label == 0]
    trusted = found.task.has_negatives and not found.positive_is_guessed
    trusted = trusted and not any(map(has_lesion, negatives))
    for scan in found.slides:
        own = marks.get(scan.id)
        runs = runs_of(scan.id, scans[scan.id].slices, None if scan.id in faults else region)
        for name, run in runs.items():
            bag = replace(scan, id=name)
            labels = own.labels if own else ()
            marked = any(labels if scan.id in faults else labels[run.start : run.stop])
            if by_slices and labels:
                bag = replace(bag, label=int(marked))
            elif by_slices and not (trusted and scan.label == 0 and own is None):
                note = "it has no mask or slice labels; if it is negative, say so in `labels`"
                bag = replace(bag, label=None, note=note)
            is_clean = bag.label == 0 and not marked and (by_slices or found.task.has_negatives)
            if own and scan.id not in faults and not is_clean:
                bag = replace(bag, outline=own.source)
            yield bag
