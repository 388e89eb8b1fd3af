"""Finds the header and the cells of a table of instances, in a spreadsheet or a Parquet file."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.columns import LABEL_COLUMNS, Roles, candidates, column_named
from bagbench.cohorts.files import IdMatcher
from bagbench.cohorts.imported.features import Cells, text_numbers
from bagbench.cohorts.labels import Labels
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
from bagbench.io.errors import InputError
from bagbench.io.text import parse_number

HEADLESS = ["the first column", "the second column"]
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")

Numbers = Callable[[Sequence[int]], list[NDArray[Any]]]
"""For each of some columns, its (T, 1) numbers, or (T, M) if its cells are lists."""


@dataclass(frozen=True)
class TableFile:
    """A table's path, and what helps to read it. `outside` are labels from other tables."""

    path: str
    columns: Columns
    roles: Roles
    outside: Labels

    def open(self, warnings: list[str]) -> tuple[Table, Numbers, Cells]:
        is_parquet = file_of(self.path).suffix.lower() == ".parquet"
        return self._open_parquet() if is_parquet else self._open_text(warnings)

    def _is_header(self, cells: list[str]) -> bool:
        return "slide_id" in candidates(names := column_keys(cells), self.named(names), self.roles)

    def named(self, names: list[str]) -> dict[str, str]:
        """The bags may have the same column here as in the label table."""
        ids = self.outside.headers.get("slide_id", "")
        usual = "slide_id" in candidates(names, {}, self.roles) or not (
            ids and column_named(names, ids)
        )
        return self.columns.named if usual else {"slide_id": ids}

    def _are_ids(self, cells: Iterable[object]) -> bool:
        """Whether most are ids in the label table, and none could be a label or a row number."""
        texts, match = set(map(str, cells)), IdMatcher(entry.id for entry in self.outside.entries)
        known = [text for text in texts if match(text) and parse_number(text) is None]
        return len(known) > len(texts) / 2

    def _open_text(self, warnings: list[str]) -> tuple[Table, Numbers, Cells]:
        sheets = {title: rows for title, rows in titled_sheets(self.path) if rows}
        headed = [
            t for t, rows in sheets.items() if any(self._is_header(r.cells) for r in rows[:50])
        ]
        if len(headed) > 1:
            raise which_sheet(self.path, headed)
        rows = sheets[headed[0]] if headed else next(iter(sheets.values()), [])
        for index, row in enumerate(rows[:50]):
            if self._is_header(row.cells):
                table = Table.of(self.path, row.cells, rows[index + 1 :])
                break
            if any(parse_number(cell) is not None for cell in row.cells[2:]):
                if self._are_ids(below.cell(0) for below in rows[index:][:50]):
                    table = self._led_by_ids(rows, index)
                    break
                if index and find_column(column_keys(rows[index - 1].cells), LABEL_COLUMNS):
                    raise self._no_layout()  # a header, which does not start with the label
                last = max(c for r in rows[index:][:50] for c, cell in enumerate(r.cells) if cell)
                header = [*HEADLESS, *(f"column {c + 1}" for c in range(2, last + 1))]
                table = Table.of(self.path, header, rows[index:])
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
        return Table.of(self.path, ["bag_id", *header[1:]], rows[start:])

    def _open_parquet(self) -> tuple[Table, Numbers, Cells]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            stored = pq.read_table(file_of(self.path))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.path}: cannot be read ({error}). Write it again.") from None
        header = stored.column_names
        if not self._is_header(header):
            ends = (c for c in (0, len(header) - 1) if self._are_ids(stored[c][:50].to_pylist()))
            if (column := next(ends, None)) is None:  # pandas puts its index last
                raise self._no_layout()
            header[column] = "bag_id"
        found = candidates(names := column_keys(header), self.named(names), self.roles)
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
                    f"{self.path}: the column '{header[column]}' holds neither numbers nor lists "
                    "of one length. Correct it, or list it under `columns.ignore`."
                ) from None

        return (
            Table.of(self.path, header, rows),
            lambda columns: list(map(block, columns)),
            lambda column: (cell.as_py() for cell in stored[column]),
        )

    def _no_layout(self) -> InputError:
        return InputError(
            f"{self.path}: this is no table of instances. Give it the columns `label`, `bag_id` "
            "and the features; a CSV file with no header has them in that order. "
            "`columns.slide_id` names another column as the bag's."
        )


def _ends_in_total(rows: Sequence[Row]) -> bool:
    """The word is a bag's id or a value if another row has it too."""
    return any(
        _TOTAL.fullmatch(cell) and all(row.cell(column) != cell for row in rows[:-1])
        for column, cell in enumerate(rows[-1].cells if len(rows) > 1 else ())
    )
