"""The user's label tables: what they say of each slide."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import zip_longest
from typing import TypeVar

from bagbench.cohorts.columns import Roles, candidates, in_words, locate
from bagbench.cohorts.files import IdMatcher, find_tables, id_of
from bagbench.cohorts.inventory import Source
from bagbench.cohorts.joins import join
from bagbench.cohorts.patients import is_barcode, is_normal, patient_key
from bagbench.cohorts.sheet import Row, file_of, find_table
from bagbench.io.errors import InputError
from bagbench.io.text import is_empty, label_in, parse_number
from bagbench.tasks import Task
from bagbench.tasks.names import class_key

_Place = TypeVar("_Place", bound=str | Source)


@dataclass(frozen=True)
class Entry:
    """What a table says of one slide. Empty text means that it says nothing."""

    row: int
    id: str
    label: str
    case_id: str = ""
    mpp: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    times: Sequence[str] = ()  # one for each column under `columns.time`
    note: str = ""  # why it has no label
    is_inherited: bool = False  # whether it is of normal tissue, and a join gave it its label

    @property
    def time(self) -> str:
        return next(filter(None, self.times), "")


@dataclass(frozen=True)
class Labels:
    entries: Sequence[Entry] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # of the column that has each role
    interpretation: Sequence[str] = ()


def tables_at(paths: Iterable[_Place]) -> list[_Place | str]:
    """A folder stands for all the tables in it."""
    found: list[_Place | str] = []
    for path in paths:
        is_folder = file_of(str(path)).is_dir()
        found += map(str, find_tables(str(path), "labels")) if is_folder else [path]
    return found


def read_labels(
    paths: Sequence[str | Source],
    problems: list[str],
    named: Mapping[str, str] | None = None,
    roles: Roles = Task.roles,
) -> Labels:
    """`named` has the columns that the config names, by their roles."""
    named = named or {}

    def has_two_roles(names: list[str]) -> bool:
        # Slides to predict have no labels, but may have a case or a scale.
        found = candidates(names, named, roles)
        return len(found) > 1 and not found.keys().isdisjoint(["slide_id", "case_id"])

    def has_a_role(names: list[str]) -> bool:
        return sum(map(bool, names)) > 1 and bool(candidates(names, named, roles))

    wanted = "the columns `slide_id` and `label`, or those under the cohort's `columns`"
    tables = [find_table(path, [has_two_roles, has_a_role], wanted) for path in tables_at(paths)]
    table = reduce(lambda left, right: join(left, right, named, roles, problems), tables)
    where = locate(table, named, roles, problems, joined=len(tables) > 1)
    if where.keys().isdisjoint(["slide_id", "case_id"]):
        raise InputError(
            f"{table.name}: no column names the slides. Set `columns.slide_id` to one of "
            f"{', '.join(filter(None, table.header))}."
        )
    others = {name: c for c, name in enumerate(table.names) if name and c not in where.values()}
    of_slides = [t for t in tables if "slide_id" in locate(t, named, roles, [])]
    lists_slides = len(tables) > 1 and any(
        "case_id" in candidates(t.names, named, roles) for t in of_slides
    )
    answer = next((table.names[where[r]] for own in roles[:1] for r in own if r in where), None)
    labelled = {
        barcode
        for own in tables
        if answer and answer in own.names
        for row in own.rows
        if label_in(row.cell(own.names.index(answer)))
        for barcode in _normals(row)
    }
    entries, slideless = [], 0
    for row in table.rows:
        entry = entry_of(row, where, others)
        if (normals := _normals(row)) and labelled.isdisjoint(normals):
            entry = replace(entry, is_inherited=True)
        if not is_empty(scale := row.cell(where.get("mpp"))) and not 0.02 <= (entry.mpp or 0) <= 20:
            problems.append(
                f"{table.name}, row {row.number}: '{scale}' is no scale in µm per pixel. Give a "
                "number such as 0.25, or leave `mpp` empty."
            )
        if entry.id:
            entries.append(entry)
        elif entry.case_id and (not of_slides or (is_barcode(entry.case_id) and not lists_slides)):
            entries.append(replace(entry, id=entry.case_id))
        elif len(tables) > 1:
            slideless += 1
        elif entry.label:
            problems.append(f"{table.name}, row {row.number}: a label has no slide id. Add the id.")
    interpretation = [in_words(table, where)]
    if slideless:
        interpretation.append(f"{slideless} rows have no slide.")
    return Labels(entries, {role: table.header[c] for role, c in where.items()}, interpretation)


def _normals(row: Row) -> set[str]:
    return {cell for cell in row.cells if "tcga" in cell.casefold() and is_normal(id_of(cell))}


def entry_of(row: Row, where: Mapping[str, int], others: Mapping[str, int]) -> Entry:
    """`where` has the column of each role, and `others` that of each name to keep."""

    def text(role: str) -> str:
        return "" if is_empty(cell := row.cell(where.get(role))) else cell

    return Entry(
        row.number,
        row.cell(where.get("slide_id")),
        label_in(row.cell(where.get("label"))) or text("event") or text("censored"),
        text("case_id"),
        parse_number(text("mpp")),
        {name: row.cell(column) for name, column in others.items()},
        tuple(text(role) for role in sorted(where) if role.startswith("time")),
    )


def match_entries(
    entries: Iterable[Entry],
    ids: Iterable[str],
    table: str,
    problems: list[str],
    used: Collection[str] = (),
) -> dict[str, Entry]:
    """Entries by the id of their file, or as written if there is none.

    A slide's rows become one. They must agree in each role and each of the `used` columns, but an
    empty cell contradicts nothing.
    """
    match, rows = IdMatcher(ids), defaultdict(list)
    for entry in entries:
        rows[match(entry.id) or id_of(entry.id)].append(entry)
    return {slide: _merged(slide, own, table, problems, used) for slide, own in rows.items()}


def _merged(
    slide: str, rows: Sequence[Entry], table: str, problems: list[str], used: Collection[str]
) -> Entry:
    def agreed(what: str, cells: Iterable[str], key: Callable[[str], str] = class_key) -> str:
        filled = [(cell, entry.row) for cell, entry in zip(cells, rows, strict=True) if cell]
        problems.extend(
            f"{table}: '{slide}' has two {what}, '{filled[0][0]}' in row {filled[0][1]} and "
            f"'{cell}' in row {row}. Keep one."
            for cell, row in filled[1:]
            if key(cell) != key(filled[0][0])
        )
        return filled[0][0] if filled else ""

    if len(rows) == 1:
        return replace(rows[0], id=slide)
    label = agreed("labels", (entry.label for entry in rows))
    times: list[str] = []
    for own in zip_longest(*(entry.times for entry in rows), fillvalue=""):
        times.append(max(own) if any(times) else agreed("times", own))  # only the first counts
    for name in used:
        cells = (entry.columns.get(name, "") for entry in rows)
        agreed(f"values of `{name}`", ("" if is_empty(cell) else cell for cell in cells))
    columns: dict[str, str] = {}
    for entry in rows:
        columns |= {name: c for name, c in entry.columns.items() if is_empty(columns.get(name, ""))}
    return Entry(
        next((entry for entry in rows if entry.label), rows[0]).row,
        slide,
        label,
        agreed("patients", (entry.case_id for entry in rows), patient_key),
        parse_number(agreed("scales", (str(entry.mpp or "") for entry in rows))),
        columns,
        tuple(times),
        "" if label else max(entry.note for entry in rows),
    )
