"""The columns that say where an instance lies in its scan, and whether it is positive."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.imported.features import PLACE, Cells, listed
from bagbench.cohorts.sheet import Table
from bagbench.config.columns import Columns
from bagbench.io.errors import InputError, some
from bagbench.io.text import is_empty, parse_number
from bagbench.tasks.names import class_key, positive_of

SLICE_NUMBER = re.compile(r"slice_?(no|nr|num|number|idx|index)?")
HEIGHT = re.compile(r"(image_?position_?patient|ipp)_?[23z]?")  # DICOM's, in mm towards the head
POSITION = re.compile(
    rf"{HEIGHT.pattern}|({SLICE_NUMBER.pattern}|slice_?loc(ation)?|(slice_?)?pos(ition)?)(_?mm)?"
    rf"|(({PLACE}|slice|image|patient|ipp)_?)*z0?(_?({PLACE}|mm))*"
)
INSTANCE_LABEL = re.compile(r"(instance|inst|patch|slice|tile)_?labels?")
_LONGEST_GAP = 1000  # slices


def find_slices(
    table: Table, usual: Sequence[int], named: Sequence[int], cells: Cells, bags: NDArray[Any]
) -> dict[int, NDArray[np.int64]]:
    """The column of positions, if there is one, with each row's number within its scan.

    One of a `usual` name counts if it varies within bags, and has about one row for each value.
    """
    found = {}
    for column in named or usual:
        places = np.array([place_in(str(cell)) for cell in cells(column)], float)
        known = np.isfinite(places)
        slices = len(np.unique(np.c_[bags, places][known], axis=0))
        if not named and (slices <= bags.max() + 1 or 2 * slices < known.sum()):
            continue
        if rows := [str(table.rows[index].number) for index in np.flatnonzero(~known)]:
            raise InputError(
                f"{table.name}, row {some(rows)}: `{table.header[column]}` is no number. Give "
                "every slice its place, or list the column under `columns.ignore` alone."
            )
        found[column] = places
    _ask(table, {c: np.lexsort((places, bags)) for c, places in found.items()}, "position")
    return {column: _numbers(found[column], bags) for column in list(found)[:1]}


def place_in(cell: str) -> float | None:
    """A number, or the last of DICOM's three, as in `['-125', '-18', '69.9']`."""
    parts = re.findall(r"[^][()'\",;\\\s]+", cell)
    return parse_number(parts[2] if len(parts) == 3 else cell)


def _numbers(places: NDArray[Any], bags: NDArray[Any]) -> NDArray[np.int64]:
    """From 0 in each bag. Neighbours are 1 apart, and a missing slice leaves its number out."""
    numbers = np.zeros(len(places), np.int64)
    for rows in np.split(bags.argsort(), np.bincount(bags).cumsum()[:-1]):
        distinct, index = np.unique(places[rows], return_inverse=True)
        if len(gaps := np.diff(distinct)):
            # Slices may be thicker in one part of a scan, so a gap is judged by those beside it.
            usual, beside = np.sort(gaps)[(len(gaps) - 1) // 2], np.pad(gaps, 1)
            step = 1 if usual == 1 else np.maximum(np.maximum(beside[:-2], beside[2:]), usual)
            numbers[rows] = np.r_[0, np.rint(gaps / step).clip(1, _LONGEST_GAP).cumsum()][index]
    return numbers


def find_instance_labels(
    table: Table, settings: Columns, cells: Cells, warnings: list[str]
) -> Mapping[int, NDArray[np.float64]]:
    """Their column, if there is one, with 1 for a positive row, 0, or NaN where it is empty."""
    named, ignored = (listed(table, settings, key) for key in ("instance_label", "ignore"))
    usual = [c for c, name in enumerate(table.names) if INSTANCE_LABEL.fullmatch(name)]
    found = {}
    for column in named or [c for c in usual if c not in ignored]:
        texts = list(map(str, cells(column)))
        keys = {t: class_key(t) for t in set(texts) if t == "none" or not is_empty(t)}
        kinds = sorted({*keys.values()})
        positive = "1" if {*kinds} <= {"0", "1"} else len(kinds) == 2 and positive_of(*kinds)
        if not positive:
            warnings.append(
                f"{table.name}: `{table.header[column]}` holds {some(kinds)}, so it gives no "
                "instance labels. Write 1 for a positive instance, and 0 for a negative one."
            )
            if named:
                raise InputError(warnings[-1])
        elif keys:
            found[column] = np.array([keys[t] == positive if t in keys else np.nan for t in texts])
    _ask(table, found, "instance_label")
    return found


def _ask(table: Table, readings: Mapping[int, NDArray[Any]], key: str) -> None:
    if len({reading.tobytes() for reading in readings.values()}) > 1:
        rivals = " and ".join(f"`{table.header[column]}`" for column in readings)
        raise InputError(f"{table.name}: {rivals} disagree. Name one as `columns.{key}`.")
