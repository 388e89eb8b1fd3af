"""One table with a row for each instance: label, bag id and features."""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.columns import (
    LABEL_COLUMNS,
    Roles,
    candidates,
    column_named,
    in_words,
    locate,
)
from bagbench.cohorts.files import IdMatcher
from bagbench.cohorts.imported.arrays import Imported
from bagbench.cohorts.imported.bags import distinct_rows
from bagbench.cohorts.imported.features import (
    Cells,
    augmented_rows,
    bag_columns,
    by_name,
    by_value,
    far_out,
    in_runs,
    listed,
    no_features,
    of_whole_bags,
    text_numbers,
)
from bagbench.cohorts.imported.layouts import packed_files
from bagbench.cohorts.imported.packed import list_scans, read_scans
from bagbench.cohorts.imported.slices import POSITION, find_instance_labels, find_slices
from bagbench.cohorts.inheritance import for_slides
from bagbench.cohorts.labels import Entry, Labels, entry_of, match_entries
from bagbench.cohorts.sheet import (
    Row,
    Table,
    column_keys,
    file_of,
    find_column,
    titled_sheets,
    which_sheet,
)
from bagbench.config.columns import Columns
from bagbench.io.atomic import atomic_path
from bagbench.io.digests import MEMORY
from bagbench.io.errors import InputError, refuse_all, some
from bagbench.io.text import parse_number
from bagbench.tasks import Task
from bagbench.wsi.faults import BadSlideError, system_faults

_HEADLESS = ["the first column", "the second column"]
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
_LISTED = 30  # columns, or runs of them; `check` gives all the features
_VERSION = 5  # of what is remembered; raise it when the reading changes

Numbers = Callable[[Sequence[int]], list[NDArray[Any]]]
"""For each of some columns, its (T, 1) numbers, or (T, M) if its cells are lists."""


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


class InstanceTable:
    """The table is read once. What it held is remembered for as long as the file stays as it is.

    Without `features`, only its ids and labels are read. `outside` are labels from other tables,
    whose copies are no features either.
    """

    def __init__(
        self,
        path: str,
        columns: Columns | None = None,
        roles: Roles = Task.roles,
        features: bool = True,
        outside: Labels | None = None,
    ) -> None:
        self._outside, self._packed = outside or Labels(), packed_files(path)
        self._path, self._columns, self._roles = path, columns or Columns(), roles
        self.files = self._packed or {str(file_of(path)): ""}  # with the split that each is
        known = [(entry.id, entry.label, entry.time) for entry in self._outside.entries]
        state = [_VERSION, zlib.crc32(ascii([known, self._outside.headers]).encode())]
        for status in (Path(file).stat() for file in self.files):
            state += [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        asked = ascii([path, self._columns, roles, features])
        self._memo = MEMORY.absolute() / f"{sha256(asked.encode()).hexdigest()}.npz"
        if (stored := self._stored()).pop("state", None) != state:
            with system_faults(path):
                facts, arrays = (self._read_packed(), {}) if self._packed else self._read(features)
            stored = vars(facts)
            with atomic_path(self._memo) as partial:
                text = np.frombuffer(json.dumps(stored | {"state": state}).encode(), np.uint8)
                np.savez(partial, facts=text, **arrays)
        self.facts = facts = Facts(**stored)
        self.labels = Labels([Entry(**e) for e in facts.entries], facts.headers, facts.understood)

    def bags(self) -> dict[str, Imported]:
        if self._packed:
            return {row[0]: bag for row, _, bag in read_scans(self._packed)}
        with np.load(self._memo) as stored:
            return _bags(self.facts, stored, stored["features"])

    def _stored(self) -> dict[str, Any]:
        with suppress(FileNotFoundError), np.load(self._memo) as stored:
            return dict(json.loads(stored["facts"].tobytes()))
        return {}

    def _read_packed(self) -> Facts:
        scans = list_scans(self._packed)
        width = 0 if self._outside.headers else max(len(row) for row, _, _ in scans) - 1
        header = ["bag_id", *(["y"] if width == 1 else (f"y{c}" for c in range(width)))]
        rows = [Row(index + 1, scan[0][: width + 1]) for index, scan in enumerate(scans)]
        table, problems = Table.of(" and ".join(self._packed), header, rows), list[str]()
        named = ({"label": "y"} if width == 1 else {}) | self._columns.named
        where = locate(table, named, self._roles, problems)
        refuse_all("the labels of these scans", problems)
        facts = Facts.of(table, where, [entry_of(row, where, {}) for row in rows])
        facts.digest = sha256(ascii([(row[0], bag) for row, _, bag in scans]).encode()).hexdigest()
        facts.instance_labels = {row[0]: marks for row, marks, _ in scans if marks}
        return facts

    def _read(self, with_features: bool) -> tuple[Facts, dict[str, Any]]:
        is_parquet = file_of(self._path).suffix.lower() == ".parquet"
        warnings: list[str] = []
        table, numbers, cells = self._open_parquet() if is_parquet else self._open_text(warnings)
        settings = self._columns
        keys = ("position", "instance_label", "features", "ignore")
        place, label, chosen, ignored = (listed(table, settings, key) for key in keys)
        where, entries = self._entries(table, [*place, *label])
        facts, ids = Facts.of(table, where, entries), [entry.id for entry in entries]
        facts.warnings += warnings
        labelled = find_instance_labels(table, settings, cells, facts.warnings)
        described = bag_columns(table, settings, cells, ids)
        facts.columns = {table.names[column]: held for column, held in described.items() if held}
        if both := {*labelled, *described}.intersection(chosen):
            raise InputError(
                f"{table.name}: `{table.header[min(both)]}` holds instance labels or describes "
                "the bags, so it cannot be a feature. Take it out of `columns.features`."
            )
        taken = [*where.values(), *label, *labelled, *described]
        position, kept, dropped = by_name(table, taken, settings)
        dropped |= {c: "a site that varies in a bag" for c, held in described.items() if not held}
        closed = {*taken, *chosen, *ignored}
        usual = [c for c, n in enumerate(table.names) if c not in closed and POSITION.fullmatch(n)]
        positions = np.hstack([np.empty((len(ids), 0)), *numbers(position)])
        if np.isnan(positions).all():  # as in our own bags that have none
            position, positions = [], positions[:, :0]
        facts.in_microns = any(re.search("[uµμ]m$", table.names[c]) for c in position)
        # Beside a slice's z, x and y are its corner. Where both vary, the instances are patches.
        _, first, bags = np.unique(ids, return_index=True, return_inverse=True)
        is_plane = position and (np.abs(positions - positions[first][bags]) > 1e-3).any(0).all()
        slices = find_slices(table, [] if is_plane else usual, place, cells, bags)
        places = (c for c in (*usual, *place, *(position if slices else ())) if c not in chosen)
        dropped |= {column: "" if column in slices else "a coordinate" for column in places}
        for column, values in slices.items():
            position, positions = [column], np.c_[values, np.zeros(len(ids))]
            facts.in_microns = False
        facts.has_positions, facts.of_scans = bool(position), bool(slices)
        flags = augmented_rows(table, cells)
        arrays = {"ids": np.array(ids), "positions": positions}
        arrays["augmented"] = np.zeros(len(ids), bool) if flags is None else flags
        marks = next(iter(labelled.values()), None)
        for bag, own in ({} if marks is None else _bags(facts, arrays, marks[:, None])).items():
            with suppress(BadSlideError):  # the labels lose the rows that the features will lose
                facts.instance_labels[bag] = distinct_rows(own).features[:, 0].tolist()
        if not with_features:
            return facts, {}

        for header in () if settings.features else self._outside.headers.values():
            theirs = (column for column in column_named(table.names, header) if column in kept)
            dropped |= dict.fromkeys(theirs, "a column of the label table")
        kept = [column for column in kept if column not in dropped]
        of_bags = [] if settings.features else of_whole_bags(kept, cells, ids)
        dropped |= dict.fromkeys(of_bags, "the same throughout each bag")
        kept = [column for column in kept if column not in of_bags]
        blocks = dict(zip(kept, numbers(kept), strict=True))
        if not settings.features:
            dropped |= by_value(blocks, self._with_outside_labels(entries), marks)
        if not (blocks := {c: block for c, block in blocks.items() if c not in dropped}):
            raise InputError(
                f"{table.name}: no column is left as a feature. One that is the same throughout "
                "each bag counts only if it is named. List them under `columns.features`."
            )
        names = [
            table.header[column] + (f"[{index}]" if block.shape[1] > 1 else "")
            for column, block in blocks.items()
            for index in range(block.shape[1])
        ]
        features = arrays["features"] = np.hstack(list(blocks.values()))
        for row, column in far_out(features):
            remark = f"`{names[column]}` is {features[row, column]:g} in row {entries[row].row}"
            facts.remarks[ids[row]] = f"{remark}, far beyond its other values"
            facts.warnings.append(
                f"{table.name}: in the bag '{ids[row]}', {remark}. So large a value can ruin "
                "every fit: check it."
            )
        advice = "To choose for yourself, list the features under `columns.features`."
        facts.warnings += [f"{table.name}: {r}. {advice}" for r in no_features(table, dropped)]
        facts.understood += [f"Its {len(names)} features are {some(in_runs(names), _LISTED)}."]
        used = {*blocks, *position, *labelled, *where.values()}
        if unused := [name for c, name in enumerate(table.header) if name and c not in used]:
            facts.understood.append(f"Left out: {some(in_runs(unused), _LISTED)}.")
        for what, columns in (("Positions", position), ("Instance labels", labelled)):
            if said := " and ".join(f"`{table.header[column]}`" for column in columns):
                facts.understood.append(f"{what} are from {said}.")
        facts.features = [] if table.header[0] == _HEADLESS[0] and not of_bags else names
        digest = sha256(ascii([facts.features, facts.in_microns, bool(slices)]).encode())
        for bag, own in sorted(_bags(facts, arrays, features).items()):
            for part in (bag, own.features, own.positions if position else 0, own.augmented):
                digest.update(np.asarray(part).tobytes())
        facts.digest = digest.hexdigest()
        return facts, arrays

    def _entries(self, table: Table, taken: list[int]) -> tuple[dict[str, int], list[Entry]]:
        """The column of each role, and what each row says of its bag."""
        free = replace(table, names=["" if c in taken else n for c, n in enumerate(table.names)])
        problems: list[str] = []
        where = locate(free, self._named(free.names), self._roles, problems)
        # Every other column is a feature, so a table without labels is no fault.
        refuse_all(
            "this table of instances", [p for p in problems if "no column is named" not in p]
        )
        if not table.rows:
            raise InputError(f"{table.name}: it has a header and no instances. Check the file.")
        entries = [entry_of(row, where, {}) for row in table.rows]
        if lacking := [str(entry.row) for entry in entries if not entry.id]:
            raise InputError(
                f"{table.name}, row {some(lacking)}: an instance has no bag id. Add it."
            )
        if wrong := [str(e.row) for e in entries if e.mpp is not None and not 0.02 <= e.mpp <= 20]:
            raise InputError(
                f"{table.name}, row {some(wrong)}: `{table.header[where['mpp']]}` is no scale in "
                "µm per pixel. Give a number such as 0.25, or rename the column."
            )
        return where, entries

    def _with_outside_labels(self, entries: list[Entry]) -> list[Entry]:
        if not self._outside.entries:
            return entries
        ids = {entry.id for entry in entries}
        known = match_entries(for_slides(self._outside, ids).entries, ids, "", [])
        return [known.get(entry.id) or replace(entry, label="") for entry in entries]

    def _is_header(self, cells: list[str]) -> bool:
        return "slide_id" in candidates(
            names := column_keys(cells), self._named(names), self._roles
        )

    def _named(self, names: list[str]) -> dict[str, str]:
        """The bags may have the same column here as in the label table."""
        ids = self._outside.headers.get("slide_id", "")
        usual = "slide_id" in candidates(names, {}, self._roles) or not (
            ids and column_named(names, ids)
        )
        return self._columns.named if usual else {"slide_id": ids}

    def _are_ids(self, cells: Iterable[object]) -> bool:
        """Whether most are ids in the label table, and none could be a label or a row number."""
        texts, match = set(map(str, cells)), IdMatcher(entry.id for entry in self._outside.entries)
        known = [text for text in texts if match(text) and parse_number(text) is None]
        return len(known) > len(texts) / 2

    def _open_text(self, warnings: list[str]) -> tuple[Table, Numbers, Cells]:
        sheets = {title: rows for title, rows in titled_sheets(self._path) if rows}
        headed = [
            t for t, rows in sheets.items() if any(self._is_header(r.cells) for r in rows[:50])
        ]
        if len(headed) > 1:
            raise which_sheet(self._path, headed)
        rows = sheets[headed[0]] if headed else next(iter(sheets.values()), [])
        for index, row in enumerate(rows[:50]):
            if self._is_header(row.cells):
                table = Table.of(self._path, row.cells, rows[index + 1 :])
                break
            if any(parse_number(cell) is not None for cell in row.cells[2:]):
                if self._are_ids(below.cell(0) for below in rows[index:][:50]):
                    table = self._led_by_ids(rows, index)
                    break
                if index and find_column(column_keys(rows[index - 1].cells), LABEL_COLUMNS):
                    raise self._no_layout()  # a header, which does not start with the label
                last = max(c for r in rows[index:][:50] for c, cell in enumerate(r.cells) if cell)
                header = [*_HEADLESS, *(f"column {c + 1}" for c in range(2, last + 1))]
                table = Table.of(self._path, header, rows[index:])
                table = replace(table, names=["label", "bag_id", *table.names[2:]])
                break
        else:
            raise self._no_layout()
        if _ends_in_total(table.rows):
            warnings.append(f"{table.name}: row {table.rows[-1].number} is left out as a total.")
            table = replace(table, rows=table.rows[:-1])
        return (
            table,
            lambda columns: list(text_numbers(table, columns).T[:, :, None]),
            lambda column: (row.cell(column) for row in table.rows),
        )

    def _led_by_ids(self, rows: list[Row], start: int) -> Table:
        """The first column has the bags, as pandas writes an index. Numbers begin at `start`."""
        top, above = rows[start].cells, rows[start - 1].cells if start else []
        if top[1:3] in (["0", "1"], ["1", "2"]) and not self._are_ids(top[:1]):
            header, start = top, start + 1
        elif above and all(above[1:3]):
            header = above if len(above) >= len(top) else ["", *above]  # R has no cell for them
        else:
            header = [f"column {c + 1}" for c in range(len(top))]
        return Table.of(self._path, ["bag_id", *header[1:]], rows[start:])

    def _open_parquet(self) -> tuple[Table, Numbers, Cells]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            stored = pq.read_table(file_of(self._path))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self._path}: cannot be read ({error}). Write it again.") from None
        header = stored.column_names
        if not self._is_header(header):
            ends = (c for c in (0, len(header) - 1) if self._are_ids(stored[c][:50].to_pylist()))
            if (column := next(ends, None)) is None:  # pandas puts its index last
                raise self._no_layout()
            header[column] = "bag_id"
        found = candidates(names := column_keys(header), self._named(names), self._roles)
        wanted = [*found.values(), *(column_named(names, name) for name in LABEL_COLUMNS)]
        texts = {c: stored[c].to_pylist() for columns in wanted for c in columns}
        rows = [Row(index + 1, [""] * (max(texts) + 1)) for index in range(len(stored))]
        for column, values in texts.items():
            for row, value in zip(rows, values, strict=True):
                row.cells[column] = "" if value is None else str(value)

        def block(column: int) -> NDArray[Any]:
            values = stored[column].to_numpy()
            try:
                stacked = np.stack(list(values)) if values.dtype == object else values
                wide = stacked.dtype if stacked.dtype == np.float32 else np.float64
                return np.asarray(stacked.astype(wide).reshape(len(stored), -1))
            except (ValueError, TypeError):
                raise InputError(
                    f"{self._path}: the column '{header[column]}' holds neither numbers nor lists "
                    "of one length. Correct it, or list it under `columns.ignore`."
                ) from None

        return (
            Table.of(self._path, header, rows),
            lambda columns: list(map(block, columns)),
            lambda column: (cell.as_py() for cell in stored[column]),
        )

    def _no_layout(self) -> InputError:
        return InputError(
            f"{self._path}: this is no table of instances. Give it the columns `label`, `bag_id` "
            "and the features; a CSV file with no header has them in that order. "
            "`columns.slide_id` names another column as the bag's."
        )


def _ends_in_total(rows: Sequence[Row]) -> bool:
    """The word is a bag's id or a value if another row has it too."""
    return any(
        _TOTAL.fullmatch(cell) and all(row.cell(column) != cell for row in rows[:-1])
        for column, cell in enumerate(rows[-1].cells if len(rows) > 1 else ())
    )


def _bags(facts: Facts, arrays: Mapping[str, Any], values: NDArray[Any]) -> dict[str, Imported]:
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
