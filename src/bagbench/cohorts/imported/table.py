"""One table with a row for each instance: label, bag id and features."""

import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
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
from bagbench.cohorts.imported.features import (
    augmented_rows,
    by_name,
    by_value,
    far_out,
    in_runs,
    of_whole_bags,
    text_numbers,
)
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
from bagbench.wsi.faults import system_faults

_HEADLESS = ["the first column", "the second column"]
_LISTED = 30  # columns, or runs of them; `check` gives all the features
_VERSION = 3  # of what is remembered; raise it when the reading changes

Numbers = Callable[[Sequence[int]], list[NDArray[Any]]]
"""For each of some columns, its (T, 1) numbers, or (T, M) if its cells are lists."""
Cells = Callable[[int], Iterable[object]]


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
        self._outside = outside or Labels()
        self._path, self._columns, self._roles = path, columns or Columns(), roles
        status, asked = file_of(path).stat(), [path, self._columns, roles, features]
        state = [_VERSION, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        known = [(entry.id, entry.label, entry.time) for entry in self._outside.entries]
        state.append(zlib.crc32(ascii([known, self._outside.headers]).encode()))
        self._memo = MEMORY.absolute() / f"{hashlib.sha256(ascii(asked).encode()).hexdigest()}.npz"
        if not self._memo.exists() or self._facts()["state"] != state:
            with system_faults(path):
                facts, arrays = self._read(features)
            with atomic_path(self._memo) as partial:
                text = np.frombuffer(json.dumps(facts | {"state": state}).encode(), np.uint8)
                np.savez(partial, facts=text, **arrays)
        facts = self._facts()
        entries = [Entry(**entry) for entry in facts["entries"]]
        self.labels = Labels(entries, facts["headers"], facts["understood"])
        self._microns = 1.0 if facts["in_microns"] else None
        self.has_positions: bool = facts["has_positions"]
        self.features: list[str] = facts["features"]  # none if they are all that it has, unnamed
        self.warnings: list[str] = facts["warnings"]
        self.remarks: dict[str, str] = facts["remarks"]  # by bag

    def bags(self) -> dict[str, Imported]:
        with np.load(self._memo) as stored:
            ids, features, positions, augmented = (
                stored[name] for name in ("ids", "features", "positions", "augmented")
            )
        members = defaultdict(list)
        for index, bag in enumerate(ids.tolist()):
            members[bag].append(index)
        settings = {"features": self.features} if self.features else {}
        return {
            bag: Imported(
                features[rows],
                positions[rows] if positions.size else None,
                None,
                settings,
                microns=self._microns,
                augmented=augmented[rows],
            )
            for bag, rows in members.items()
        }

    def _facts(self) -> dict[str, Any]:
        with np.load(self._memo) as stored:
            return dict(json.loads(stored["facts"].tobytes()))

    def _read(self, with_features: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        is_parquet = file_of(self._path).suffix.lower() == ".parquet"
        table, numbers, cells = self._open_parquet() if is_parquet else self._open_text()
        named, problems = self._named(table.names), list[str]()
        where = locate(table, named, self._roles, problems)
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
        ids = [entry.id for entry in entries]
        distinct = {(e.id, e.label, e.case_id, e.time, e.mpp): e for e in reversed(entries)}
        facts: dict[str, Any] = {
            "entries": [asdict(entry) for entry in sorted(distinct.values(), key=lambda e: e.row)],
            "headers": {role: table.header[column] for role, column in where.items()},
            "understood": [in_words(table, where)],
            "features": [],
            "warnings": [],
            "remarks": {},
        }
        position, kept, dropped = by_name(table, where.values(), self._columns)
        positions = np.hstack([np.empty((len(entries), 0)), *numbers(position)])
        if np.isnan(positions).all():  # as in our own bags that have none
            position, positions = [], positions[:, :0]
        facts["has_positions"] = bool(position)
        facts["in_microns"] = any(re.search("[uµμ]m$", table.names[c]) for c in position)
        if not with_features:
            return facts, {}

        for header in () if self._columns.features else self._outside.headers.values():
            dropped |= {
                c: "a column of the label table"
                for c in column_named(table.names, header)
                if c in kept
            }
        kept = [column for column in kept if column not in dropped]
        of_bags = [] if self._columns.features else of_whole_bags(kept, cells, ids)
        dropped |= dict.fromkeys(of_bags, "the same throughout each bag")
        kept = [column for column in kept if column not in dropped]
        blocks = dict(zip(kept, numbers(kept), strict=True))
        if not self._columns.features:
            dropped |= by_value(blocks, self._with_outside_labels(entries))
        kept = [column for column in kept if column not in dropped]
        if not kept:
            raise InputError(
                f"{table.name}: no column is left as a feature. One that is the same throughout "
                "each bag counts only if it is named. List them under `columns.features`."
            )
        names = [
            table.header[column] + (f"[{index}]" if blocks[column].shape[1] > 1 else "")
            for column in kept
            for index in range(blocks[column].shape[1])
        ]
        features = np.hstack([blocks[column] for column in kept])
        for row, column in far_out(features):
            remark = f"`{names[column]}` is {features[row, column]:g} in row {entries[row].row}"
            facts["remarks"][entries[row].id] = f"{remark}, far beyond its other values"
            facts["warnings"].append(
                f"{table.name}: in the bag '{entries[row].id}', {remark}. So large a value can "
                f"ruin every fit: check it."
            )
        if surprises := [f"`{table.header[c]}` ({why})" for c, why in dropped.items() if why]:
            facts["warnings"].append(
                f"{table.name}: these columns are no features: {', '.join(surprises)}. To choose "
                "for yourself, list the features under `columns.features`."
            )
        placed = " and ".join(f"`{table.header[column]}`" for column in position)
        facts["understood"] += [f"Its {len(names)} features are {some(in_runs(names), _LISTED)}."]
        used = {*kept, *position, *where.values()}
        if unused := [name for c, name in enumerate(table.header) if name and c not in used]:
            facts["understood"].append(f"Left out: {some(in_runs(unused), _LISTED)}.")
        if placed:
            facts["understood"].append(f"Positions are from {placed}.")
        facts["features"] = [] if table.header[0] == _HEADLESS[0] and not of_bags else names
        flags = augmented_rows(table, cells)
        arrays = {"ids": np.array(ids), "features": features, "positions": positions}
        return facts, arrays | {"augmented": np.zeros(len(ids), bool) if flags is None else flags}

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

    def _open_text(self) -> tuple[Table, Numbers, Cells]:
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
        texts = {c: stored[c].to_pylist() for columns in found.values() for c in columns}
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
