"""Several label tables as one, such as one of patients and one of their slides."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import product

from bagbench.cohorts.columns import Roles, candidates, is_of_patients
from bagbench.cohorts.files import id_of
from bagbench.cohorts.patients import patient_key
from bagbench.cohorts.sheet import Row, Table
from bagbench.io.errors import InputError
from bagbench.io.text import fold, is_unknown, label_in
from bagbench.tasks.names import class_key

_KEYS: dict[str, Callable[[str], str]] = {
    "slide_id": lambda cell: fold(id_of(cell)),
    "case_id": patient_key,
}

Found = Mapping[str, list[int]]
"""A table's columns that could have each role."""


def join(
    left: Table, right: Table, named: Mapping[str, str], roles: Roles, problems: list[str]
) -> Table:
    """Every row of both, matched by slide, or else by patient, or else by all that they share.

    A row keeps the number that it has in the table with the labels.
    """
    ours, theirs = (candidates(table.names, named, roles) for table in (left, right))
    name, label = f"{left.name} and {right.name}", roles[0][0] if roles else ""
    shared = {r: left.names.index(n) for r, n in enumerate(right.names) if n and n in left.names}
    added = [column for column, key in enumerate(right.names) if key and column not in shared]
    keys: dict[int, Callable[[str], str]] = dict.fromkeys(shared, fold)
    for role in reversed(_KEYS):  # so that slides come before patients
        if pair := _meeting(role, left, ours, right, theirs):
            target, source = pair
            shared = {s: t for s, t in shared.items() if t != target} | {source: target}
            added, keys = [column for column in added if column != source], {source: _KEYS[role]}
    has_same_ids = any(role in ours and role in theirs for role in _KEYS)
    if not keys and not has_same_ids:
        raise InputError(
            f"{name} share no column to join them on. Give the patient's or the slide's column the "
            "same name in both."
        )
    # One goes on from the other if their columns are the same, or if one labels patients and the
    # other slides.
    goes_on = set(left.names) == set(right.names) or (
        not has_same_ids and label in ours and label in theirs and {*_KEYS} <= {*ours, *theirs}
    )
    partners = defaultdict(list)
    for row in () if goes_on else right.rows:
        partners[*(key(row.cell(column)) for column, key in keys.items())].append(row)

    def merged(one: Row, other: Row) -> Row:
        cells = [one.cell(column) for column in range(len(left.names))]
        for source, target in shared.items():
            mine, yours = cells[target], other.cell(source)
            if not mine or (_says(yours) and not _says(mine)):
                cells[target] = yours
            elif _says(yours) and source not in keys and class_key(mine) != class_key(yours):
                problems.append(
                    f"{name}: `{left.header[target]}` is '{mine}' in row {one.number} of the first "
                    f"and '{yours}' in row {other.number} of the second. Correct or rename one."
                )
        first, second = (other, one) if label in theirs else (one, other)
        return Row(first.number or second.number, cells + [other.cell(c) for c in added])

    rows, matched, nothing = [], set(), Row(0, [])
    for row in left.rows:
        own = tuple(key(row.cell(shared[column])) for column, key in keys.items())
        found = partners.get(own, []) if any(own) else []
        matched |= {other.number for other in found}
        rows += [merged(row, other) for other in found or [nothing]]
    if not matched and not goes_on:
        tops = (", ".join(table.rows[0].cells[:3]) if table.rows else "" for table in (left, right))
        raise InputError(
            f"{name}: no row of one matches a row of the other. They start with "
            f"{' and '.join(map(repr, tops))}. Write the patients or the slides alike in both."
        )
    rows += [merged(nothing, row) for row in right.rows if row.number not in matched]
    header = left.header + [right.header[column] for column in added]
    return Table(name, header, left.names + [right.names[column] for column in added], rows)


def _meeting(
    role: str, left: Table, ours: Found, right: Table, theirs: Found
) -> tuple[int, int] | None:
    """A column of each that have ids in common. GDC's tables have two kinds for a patient."""

    def ids(table: Table, found: Found) -> dict[int, set[str]]:
        others = (c for c, n in enumerate(table.names) if role == "case_id" and is_of_patients(n))
        columns = [found[role][0], *others] if role in found else []
        return {c: {_KEYS[role](row.cell(c)) for row in table.rows} - {""} for c in columns}

    mine, yours = ids(left, ours), ids(right, theirs)
    return next(
        ((one, other) for one, other in product(mine, yours) if mine[one] & yours[other]), None
    )


def _says(cell: str) -> bool:
    return bool(label_in(cell)) and not is_unknown(cell)
