"""Which slices of a scan are positive, by a table with a row for each."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from bagbench.cohorts.columns import ID_COLUMNS, LABEL_COLUMNS, column_named, is_of_patients
from bagbench.cohorts.imported.slices import HEIGHT, INSTANCE_LABEL, SLICE_NUMBER, place_in
from bagbench.cohorts.scans.files import Found, ScanFinder
from bagbench.cohorts.scans.masks import Marks
from bagbench.cohorts.sheet import Row, Table, file_of, find_column, find_table
from bagbench.config.cohorts import VolumesCohort
from bagbench.io.errors import InputError, some
from bagbench.io.sources import Source
from bagbench.io.text import label_in
from bagbench.tasks.base import LabelSpec
from bagbench.tasks.names import class_key, positive_of, sort_into_classes

_POSITIONS = (SLICE_NUMBER, re.compile("position|z"), HEIGHT)  # the likeliest first

Columns = tuple[int, int, int]  # of the scan, the slice and its label


def find_slice_table(path: str, cohort: VolumesCohort) -> tuple[Table, Columns]:
    def locate(names: list[str]) -> list[int | None]:
        def find(named: str | None, usual: Sequence[str]) -> int | None:
            return next(
                iter(column_named(names, named) if named else []), find_column(names, usual)
            )

        given, patients = cohort.columns, list(filter(is_of_patients, names))
        scan = find(given.slide_id, [*ID_COLUMNS, *patients])
        usual = [n for form in _POSITIONS for n in filter(form.fullmatch, sorted(names)[::-1])]
        position = find(given.position, () if given.position else usual)
        usual = [name for at, name in enumerate(names) if name and at not in (scan, position)]
        if len(usual) > 1:
            usual = [*filter(INSTANCE_LABEL.fullmatch, usual), *LABEL_COLUMNS[:2]]
        return [scan, position, find(given.instance_label, () if given.instance_label else usual)]

    wanted = (
        "the columns `scan_id`, `slice` and `label`, or those under the cohort's `columns` as "
        "`slide_id`, `position` and `instance_label`"
    )
    table = find_table(path, [lambda names: None not in locate(names)], wanted)
    scan, position, label = (column or 0 for column in locate(table.names))
    return table, (scan, position, label)


def slices_among_labels(cohort: VolumesCohort) -> tuple[Table, Columns] | None:
    """The label table, if it labels slices. Its rows may instead repeat each scan's label."""
    is_named = cohort.columns.position or cohort.columns.instance_label
    try:
        table, (scan, _, label) = found = find_slice_table(cohort.label_tables[0], cohort)
    except InputError:
        if is_named:
            raise
        return None
    pairs = {(row.cell(scan), row.cell(label)) for row in table.rows}
    ids, values = ({pair[side] for pair in pairs} for side in (0, 1))
    is_evident = len(pairs) > len(ids) or len(values) == 1
    is_said = cohort.columns.instance_label or INSTANCE_LABEL.fullmatch(table.names[label])
    return found if len(ids) < len(table.rows) and (is_evident or is_said) else None


def read_slice_table(
    cohort: VolumesCohort,
    table: Table,
    columns: Columns,
    scans: Mapping[str, Found],
    modality: str,
    warnings: list[str],
) -> dict[str, Marks]:
    """A table of positive slices alone says that its scans' other slices are negative."""
    scan, position, label = columns
    filled = [row for row in table.rows if label_in(row.cell(label))]
    written = {row.cell(label): f"row {row.number}" for row in reversed(filled)}
    is_binary = 1 <= len(set(map(class_key, written))) <= 2
    classes = sort_into_classes(written, LabelSpec(table.name, {}, [], [])) if is_binary else None
    if classes is None or not positive_of(*classes.names):
        labels = some([f"'{cell}' ({row})" for cell, row in written.items()]) or "empty"
        raise InputError(
            f"{table.name}: the slices' labels are {labels}. Write 1 for a positive slice, and 0 "
            "for a negative one."
        )
    ids = dict.fromkeys(row.cell(scan) for row in filled)
    find = ScanFinder(scans, modality, ids, is_of_patients(table.names[scan]))
    owners = {name: find(name) for name in ids}
    if strangers := [repr(name) for name, own in owners.items() if len(own) != 1]:
        text = f"{table.name}: these name no one scan: {some(strangers)}."
        if len(strangers) == len(owners):
            raise InputError(f"{text} Use the scans' ids, such as {some(list(scans), 3)}.")
        warnings.append(text)
    rows = defaultdict[str, dict[float, int]](dict)
    by_height = bool(HEIGHT.fullmatch(table.names[position])) and cohort.plane == "axial"
    for row in (row for row in filled if len(owners[row.cell(scan)]) == 1):
        number, own = _number(table, row, position, by_height), rows[owners[row.cell(scan)][0]]
        if own.setdefault(number, value := classes.index[row.cell(label)]) != value:
            raise InputError(
                f"{table.name}, row {row.number}: an earlier row gives this slice another label. "
                "Keep one."
            )
    if by_height:
        rows |= {s: {at: own[z] for at, z in enumerate(sorted(own))} for s, own in rows.items()}
        cohort = cohort.model_copy(update={"first_slice": 0, "slice_order": "foot_to_head"})
    sound = {name: own for name, own in rows.items() if not scans[name].fault}
    first, source = _first(cohort, table, sound, scans), Source(str(file_of(table.name)))
    if not cohort.slice_order and any(scans[s].is_reversed or scans[s].modality for s in sound):
        raise InputError(
            f"{table.name}: nothing says from which end its slices are counted. Set the cohort's "
            "`slice_order` to `foot_to_head`, `head_to_foot` or `stored`, which is the order of a "
            "NIfTI file's array or of DICOM's instance numbers."
        )
    found, lists_all = {}, by_height or 0 in classes.index.values() or len(filled) < len(table.rows)
    for name, own in rows.items():
        numbers = range(first, first + scans[name].slices)
        if own.keys() - set(numbers) or (lists_all and len(own) < len(numbers)):
            fault = (
                f"its slice labels do not fit it: the table has {len(own)}, from {min(own)} to "
                f"{max(own)}, for {len(numbers)} slices from {first}. Give each slice one row."
            )
            found[name] = Marks(source, list(own.values()), fault)
            continue
        order = cohort.slice_order
        is_reversed = order == "head_to_foot" or (order == "stored" and scans[name].is_reversed)
        found[name] = Marks(source, [own.get(n, 0) for n in numbers[:: -1 if is_reversed else 1]])
    return found


def _number(table: Table, row: Row, column: int, is_height: bool) -> float:
    number = place_in(row.cell(column))
    if number is not None and is_height and math.isfinite(number):
        return number
    if number is None or number < 0 or not number.is_integer():
        raise InputError(
            f"{table.name}, row {row.number}: '{row.cell(column)}' is no slice's number. Count "
            "the slices in whole numbers, from 0 or from 1."
        )
    return int(number)


def _first(
    cohort: VolumesCohort,
    table: Table,
    rows: Mapping[str, Mapping[float, int]],
    scans: Mapping[str, Found],
) -> int:
    """The number of a scan's first slice. Most scans' rows must show it, where any do."""
    if cohort.first_slice is not None:
        return cohort.first_slice
    from_zero = sum(0 in own for own in rows.values())
    from_one = sum(0 not in own and scans[name].slices in own for name, own in rows.items())
    if rows and max(from_zero, from_one) <= 2 * min(from_zero, from_one):
        raise InputError(
            f"{table.name}: its slices could be counted from 0 or from 1. Set the cohort's "
            "`first_slice` to either."
        )
    return int(from_one > from_zero)
