"""What the columns of a table of instances are: ids, labels, positions or features."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.columns import column_named, in_words, locate
from bagbench.cohorts.imported.arrays import Imported
from bagbench.cohorts.imported.bags import distinct_rows
from bagbench.cohorts.imported.features import (
    augmented_rows,
    bag_columns,
    by_name,
    by_value,
    far_out,
    in_runs,
    listed,
    no_features,
    of_whole_bags,
)
from bagbench.cohorts.imported.packed import list_scans
from bagbench.cohorts.imported.slices import POSITION, find_instance_labels, find_slices
from bagbench.cohorts.imported.table_file import HEADLESS, TableFile
from bagbench.cohorts.inheritance import for_slides
from bagbench.cohorts.labels import Entry, Labels, entry_of, match_entries
from bagbench.cohorts.sheet import Row, Table
from bagbench.io.errors import InputError, refuse_all, some
from bagbench.wsi.faults import BadSlideError

_LISTED = 30  # columns, or runs of them; `check` gives all the features


@dataclass
class Facts:
    """What is known of a table without its features."""

    entries: list[dict[str, Any]]
    headers: dict[str, str]
    understood: list[str]
    has_positions: bool = True
    of_scans: bool = True
    in_microns: bool = False
    digest: str = ""  # of all that decides the bags
    features: list[str] = field(default_factory=list)  # none if they are all that it has, unnamed
    warnings: list[str] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)  # by bag
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # by name, then by bag
    instance_labels: dict[str, list[float]] = field(default_factory=dict)  # in the bag's order

    @classmethod
    def of(cls, table: Table, where: dict[str, int], entries: list[Entry]) -> "Facts":
        distinct = {(e.id, e.label, e.case_id, e.time, e.mpp): e for e in reversed(entries)}
        return cls(
            [asdict(entry) for entry in sorted(distinct.values(), key=lambda entry: entry.row)],
            {role: table.header[column] for role, column in where.items()},
            [in_words(table, where)],
        )


def read_packed(file: TableFile, packed: dict[str, str]) -> Facts:
    scans = list_scans(packed)
    width = 0 if file.outside.headers else max(len(row) for row, _, _ in scans) - 1
    header = ["bag_id", *(["y"] if width == 1 else (f"y{c}" for c in range(width)))]
    rows = [Row(index + 1, scan[0][: width + 1]) for index, scan in enumerate(scans)]
    table, problems = Table.of(" and ".join(packed), header, rows), list[str]()
    named = ({"label": "y"} if width == 1 else {}) | file.columns.named
    where = locate(table, named, file.roles, problems)
    refuse_all("the labels of these scans", problems)
    facts = Facts.of(table, where, [entry_of(row, where, {}) for row in rows])
    facts.digest = sha256(ascii([(row[0], bag) for row, _, bag in scans]).encode()).hexdigest()
    facts.instance_labels = {row[0]: marks for row, marks, _ in scans if marks}
    return facts


class Contents:
    """The `facts` of a table, and the `arrays` of its rows. `read_features` completes both."""

    def __init__(self, file: TableFile) -> None:
        warnings: list[str] = []
        table, self._numbers, self._cells = file.open(warnings)
        self._table, self._file, settings = table, file, file.columns
        keys = ("position", "instance_label", "features", "ignore")
        place, label, chosen, ignored = (listed(table, settings, key) for key in keys)
        where, self._entries = _entries(file, table, [*place, *label])
        self.facts = facts = Facts.of(table, where, self._entries)
        self._ids, self._with_roles = [entry.id for entry in self._entries], list(where.values())
        facts.warnings += warnings

        self._labelled = find_instance_labels(table, settings, self._cells, facts.warnings)
        self._marks = next(iter(self._labelled.values()), None)
        described = bag_columns(table, settings, self._cells, self._ids)
        facts.columns = {table.names[column]: held for column, held in described.items() if held}
        if both := {*self._labelled, *described}.intersection(chosen):
            raise InputError(
                f"{table.name}: `{table.header[min(both)]}` holds instance labels or describes "
                "the bags, so it cannot be a feature. Take it out of `columns.features`."
            )

        taken = [*self._with_roles, *label, *self._labelled, *described]
        self._position, self._candidates, self._dropped = by_name(table, taken, settings)
        varying = (column for column, held in described.items() if not held)
        self._dropped |= dict.fromkeys(varying, "a site that varies in a bag")
        flags = augmented_rows(table, self._cells)
        self.arrays: dict[str, Any] = {
            "ids": np.array(self._ids),
            "positions": self._read_positions(place, chosen, {*taken, *chosen, *ignored}),
            "augmented": np.zeros(len(self._ids), bool) if flags is None else flags,
        }
        if self._marks is not None:
            for bag, own in as_bags(facts, self.arrays, self._marks[:, None]).items():
                with suppress(BadSlideError):  # the labels lose the rows that the features will
                    facts.instance_labels[bag] = distinct_rows(own).features[:, 0].tolist()

    def read_features(self) -> None:
        table, facts = self._table, self.facts
        blocks, is_whole = self._feature_blocks()
        names = [
            table.header[column] + (f"[{index}]" if block.shape[1] > 1 else "")
            for column, block in blocks.items()
            for index in range(block.shape[1])
        ]
        features = self.arrays["features"] = np.hstack(list(blocks.values()))
        for row, column in far_out(features):
            bag, number = self._ids[row], self._entries[row].row
            remark = f"`{names[column]}` is {features[row, column]:g} in row {number}"
            facts.remarks[bag] = f"{remark}, far beyond its other values"
            facts.warnings.append(
                f"{table.name}: in the bag '{bag}', {remark}. So large a value can ruin "
                "every fit: check it."
            )
        self._describe(list(blocks), names)
        facts.features = [] if table.header[0] == HEADLESS[0] and is_whole else names
        digest = sha256(ascii([facts.features, facts.in_microns, facts.of_scans]).encode())
        for bag, own in sorted(as_bags(facts, self.arrays, features).items()):
            for part in (bag, own.features, own.positions if self._position else 0, own.augmented):
                digest.update(np.asarray(part).tobytes())
        facts.digest = digest.hexdigest()

    def _read_positions(
        self, place: list[int], chosen: list[int], closed: set[int]
    ) -> NDArray[Any]:
        """(T, 2), or (T, 0). The settings name `place` as positions, and `chosen` as features."""
        table, facts, position = self._table, self.facts, self._position
        usual = [c for c, n in enumerate(table.names) if c not in closed and POSITION.fullmatch(n)]
        positions = np.hstack([np.empty((len(self._ids), 0)), *self._numbers(position)])
        if np.isnan(positions).all():  # as in our own bags that have none
            position, positions = [], positions[:, :0]
        facts.in_microns = any(re.search("[uµμ]m$", table.names[c]) for c in position)
        # Beside a slice's z, x and y are its corner. Where both vary, the instances are patches.
        _, first, bags = np.unique(self._ids, return_index=True, return_inverse=True)
        is_plane = position and (np.abs(positions - positions[first][bags]) > 1e-3).any(0).all()
        slices = find_slices(table, [] if is_plane else usual, place, self._cells, bags)
        places = (c for c in (*usual, *place, *(position if slices else ())) if c not in chosen)
        self._dropped |= {column: "" if column in slices else "a coordinate" for column in places}
        for column, values in slices.items():
            position, positions = [column], np.c_[values, np.zeros(len(self._ids))]
            facts.in_microns = False
        self._position, facts.has_positions, facts.of_scans = position, bool(position), bool(slices)
        return positions

    def _feature_blocks(self) -> tuple[dict[int, NDArray[Any]], bool]:
        """The numbers of each feature column, and whether none was left out as a bag's own."""
        table, outside, dropped = self._table, self._file.outside, self._dropped
        are_named = bool(self._file.columns.features)
        for header in () if are_named else outside.headers.values():
            theirs = (c for c in column_named(table.names, header) if c in self._candidates)
            dropped |= dict.fromkeys(theirs, "a column of the label table")
        kept = [column for column in self._candidates if column not in dropped]
        of_bags = [] if are_named else of_whole_bags(kept, self._cells, self._ids)
        dropped |= dict.fromkeys(of_bags, "the same throughout each bag")
        kept = [column for column in kept if column not in of_bags]
        blocks = dict(zip(kept, self._numbers(kept), strict=True))
        if not are_named:
            dropped |= by_value(blocks, _with_outside_labels(outside, self._entries), self._marks)
        if not (blocks := {c: block for c, block in blocks.items() if c not in dropped}):
            raise InputError(
                f"{table.name}: no column is left as a feature. One that is the same throughout "
                "each bag counts only if it is named. List them under `columns.features`."
            )
        return blocks, not of_bags

    def _describe(self, features: list[int], names: list[str]) -> None:
        table, facts = self._table, self.facts
        advice = "To choose for yourself, list the features under `columns.features`."
        remarks = no_features(table, self._dropped)
        facts.warnings += [f"{table.name}: {remark}. {advice}" for remark in remarks]
        facts.understood += [f"Its {len(names)} features are {some(in_runs(names), _LISTED)}."]
        used = {*features, *self._position, *self._labelled, *self._with_roles}
        if unused := [name for c, name in enumerate(table.header) if name and c not in used]:
            facts.understood.append(f"Left out: {some(in_runs(unused), _LISTED)}.")
        for what, columns in (("Positions", self._position), ("Instance labels", self._labelled)):
            if said := " and ".join(f"`{table.header[column]}`" for column in columns):
                facts.understood.append(f"{what} are from {said}.")


def _entries(file: TableFile, table: Table, taken: list[int]) -> tuple[dict[str, int], list[Entry]]:
    """The column of each role, and what each row says of its bag."""
    free = replace(table, names=["" if c in taken else n for c, n in enumerate(table.names)])
    problems: list[str] = []
    where = locate(free, file.named(free.names), file.roles, problems)
    # Every other column is a feature, so a table without labels is no fault.
    refuse_all("this table of instances", [p for p in problems if "no column is named" not in p])
    if not table.rows:
        raise InputError(f"{table.name}: it has a header and no instances. Check the file.")
    entries = [entry_of(row, where, {}) for row in table.rows]
    if lacking := [str(entry.row) for entry in entries if not entry.id]:
        raise InputError(f"{table.name}, row {some(lacking)}: an instance has no bag id. Add it.")
    if wrong := [str(e.row) for e in entries if e.mpp is not None and not 0.02 <= e.mpp <= 20]:
        raise InputError(
            f"{table.name}, row {some(wrong)}: `{table.header[where['mpp']]}` is no scale in "
            "µm per pixel. Give a number such as 0.25, or rename the column."
        )
    return where, entries


def _with_outside_labels(outside: Labels, entries: list[Entry]) -> list[Entry]:
    if not outside.entries:
        return entries
    ids = {entry.id for entry in entries}
    known = match_entries(for_slides(outside, ids).entries, ids, "", [])
    return [known.get(entry.id) or replace(entry, label="") for entry in entries]


def as_bags(facts: Facts, arrays: Mapping[str, Any], values: NDArray[Any]) -> dict[str, Imported]:
    """Each bag's rows of `values`. A scan's are in the order of its slices."""
    ids, positions, augmented = arrays["ids"].tolist(), arrays["positions"], arrays["augmented"]
    members, bags = defaultdict(list), {}
    for row in positions[:, 0].argsort(kind="stable") if facts.of_scans else range(len(ids)):
        members[ids[row]].append(row)
    for bag, rows in members.items():
        settings: dict[str, Any] = {"features": facts.features} if facts.features else {}
        if facts.of_scans:
            settings["scan_slices"] = int(positions[rows[-1], 0]) + 1
        bags[bag] = Imported(
            values[rows],
            positions[rows] if positions.size else None,
            1 if facts.of_scans else None,
            settings,
            microns=1.0 if facts.in_microns else None,
            augmented=augmented[rows],
        )
    return bags
