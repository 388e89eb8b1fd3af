"""The user's label tables: what they say of each slide."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from bagbench.cohorts.columns import Roles, candidates, in_words, locate
from bagbench.cohorts.files import IdMatcher, id_of
from bagbench.cohorts.inventory import Source
from bagbench.cohorts.joins import join
from bagbench.cohorts.patients import barcode_of, patient_key
from bagbench.cohorts.sheet import Row, find_table
from bagbench.io.errors import InputError
from bagbench.io.text import is_empty, parse_number
from bagbench.tasks import Task
from bagbench.tasks.names import class_key


@dataclass(frozen=True)
class Entry:
    """What a table says of one slide. Empty text means that it says nothing."""

    row: int
    id: str
    label: str
    case_id: str = ""
    mpp: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    time: str = ""


@dataclass(frozen=True)
class Labels:
    entries: Sequence[Entry] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # of the column that has each role
    interpretation: Sequence[str] = ()

    def of_slides(self, ids: Iterable[str]) -> "Labels":
        """Where the rows are patients, each slide that is named after one takes that row."""
        if "slide_id" in self.headers or not self.headers:
            return self
        slides = defaultdict(list)
        for slide in ids:
            slides[patient_key(barcode_of(slide) or slide)].append(slide)
        pairs = [(entry, slides[patient_key(entry.case_id)]) for entry in self.entries]
        entries = [replace(entry, id=slide) for entry, own in pairs for slide in own]
        absent = sum(not own for _, own in pairs)
        if not entries:
            raise InputError(
                f"the label table names no slides, and no file is named after a "
                f"`{self.headers['case_id']}`. Set `columns.slide_id`, or add a table of each "
                f"patient's slides to `labels`."
            )
        said = f"Its rows are patients, and {absent} of them have no file that is named after them."
        return Labels(entries, self.headers, [*self.interpretation, said])


def label_in(cell: str) -> str:
    """Empty text for no label. `none` and `-` also name classes, so they count as labels."""
    return "" if is_empty(cell) and cell.casefold() not in ("none", "-", "–") else cell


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
    tables = [find_table(path, [has_two_roles, has_a_role], wanted) for path in paths]
    table = reduce(lambda left, right: join(left, right, named, roles, problems), tables)
    where = locate(table, named, roles, problems, joined=len(tables) > 1)
    if where.keys().isdisjoint(["slide_id", "case_id"]):
        raise InputError(
            f"{table.name}: no column names the slides. Set `columns.slide_id` to one of "
            f"{', '.join(filter(None, table.header))}."
        )
    others = {name: c for c, name in enumerate(table.names) if name and c not in where.values()}
    entries, slideless = [], 0
    for row in table.rows:
        entry = entry_of(row, where, others)
        if not is_empty(scale := row.cell(where.get("mpp"))) and not 0.02 <= (entry.mpp or 0) <= 20:
            problems.append(
                f"{table.name}, row {row.number}: '{scale}' is no scale in µm per pixel. Give a "
                "number such as 0.25, or leave `mpp` empty."
            )
        if entry.id or (entry.case_id and "slide_id" not in where):
            entries.append(entry)
        elif len(tables) > 1:
            slideless += 1
        elif entry.label:
            problems.append(f"{table.name}, row {row.number}: a label has no slide id. Add the id.")
    interpretation = [in_words(table, where)]
    if slideless:
        interpretation.append(f"{slideless} rows have no slide.")
    return Labels(entries, {role: table.header[c] for role, c in where.items()}, interpretation)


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
        text("time"),
    )


def match_entries(
    entries: Iterable[Entry], ids: Iterable[str], table: str, problems: list[str]
) -> dict[str, Entry]:
    """Entries by the id of their file, or as written if there is none. Repeats must agree."""
    match = IdMatcher(ids)
    matched: dict[str, Entry] = {}
    for entry in entries:
        slide = match(entry.id) or id_of(entry.id)
        if (first := matched.get(slide)) is None:
            matched[slide] = replace(entry, id=slide)
            continue
        for what, one, other, key in (
            ("labels", first.label, entry.label, class_key),
            ("times", first.time, entry.time, class_key),
            ("patients", first.case_id, entry.case_id, patient_key),
            ("scales", str(first.mpp), str(entry.mpp), str),
        ):
            if key(one) != key(other):
                problems.append(
                    f"{table}: '{slide}' has two {what}, '{one}' in row {first.row} and "
                    f"'{other}' in row {entry.row}. Keep one."
                )
    return matched
