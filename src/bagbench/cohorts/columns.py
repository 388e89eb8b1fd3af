"""Which column of a user's table holds what."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bagbench.cohorts.patients import barcode_of, is_barcode
from bagbench.cohorts.sheet import Table, column_key, find_column
from bagbench.config.columns import MAX_TIMES
from bagbench.io.errors import suggest
from bagbench.io.text import fold

ID_COLUMNS = (
    *("slide_id", "bag_id", "bag_name", "slide", "slide_name", "bag"),
    *("scan_id", "volume_id", "series_id", "series_uid", "series_instance_uid"),
    *("study_instance_uid", "image_id", "image", "file_name", "file", "scan"),
    *("id", "tile", "patch"),
)
LABEL_COLUMNS = ("label", "labels", "bag_label", "slide_label", "type", "class", "diagnosis")
FOLD_COLUMN = re.compile(r"fold_?\d+")

_USUAL = {
    "slide_id": ID_COLUMNS,
    "case_id": ("case_id", "patient_id", "case", "patient"),
    "label": LABEL_COLUMNS,
    "mpp": ("mpp", "mpp_x", "microns_per_pixel"),
    **{role: (role,) for role in ("time", "event", "censored")},
}
_MEANS = {
    "slide_id": "is the id",
    "case_id": "is the patient",
    "label": "is the label",
    "time": "is the time",
    **{f"time[{index}]": "is the time otherwise" for index in range(1, MAX_TIMES)},
    "event": "marks the event",
    "censored": "marks censoring",
    "mpp": "is the scale",
}
_PATIENT = re.compile(
    r"(bcr)?(patient|case|subject|participant|person|donor|individual|pat|pt)s?"
    r"(no|nr|num|number|code|name|u?u?id|identifier|key|barcode|submitterid)"
    r"|subject|participant|person|donor|individual|pid|mrn|submitterid"
)
_VAGUE = LABEL_COLUMNS[4:]  # any of these may be something other than the label

Roles = Sequence[Sequence[str]]
"""What a task reads, as `Task.roles`."""


def candidates(
    names: Sequence[str], named: Mapping[str, str], roles: Roles
) -> dict[str, list[int]]:
    """For each role that a header has, the columns that could have it, the likeliest first."""
    wanted = ["slide_id", "case_id", "mpp"]
    for choices in roles:
        wanted += [role for role in choices if role in named] or choices
    wanted += [role for role in named if role.startswith("time[") and "time" in wanted]
    found = {role: column_named(names, named[role]) for role in wanted if role in named}
    taken = {column for columns in found.values() for column in columns}
    free = ["" if column in taken else name for column, name in enumerate(names)]
    for role in (role for role in wanted if role not in named):
        usual = (find_column(free, [choice]) for choice in _USUAL[role])
        found[role] = [column for column in usual if column is not None]
        if role == "label" and found[role] and free[found[role][0]] in _VAGUE:
            continue
        del found[role][1:]
        if role == "case_id" and not found[role]:
            found[role] = [c for c, n in enumerate(free) if is_of_patients(n)]
    if named.get("case_id") == "slide_id" and not found["case_id"]:  # whatever the ids' column is
        found["case_id"] = found["slide_id"]
    elif "case_id" in named and "slide_id" not in named and not found["slide_id"]:
        found["slide_id"] = [c for c in found["case_id"] if names[c] in ID_COLUMNS[:-3]]
    return {role: columns for role, columns in found.items() if columns}


def is_of_patients(name: str) -> bool:
    return name in _USUAL["case_id"] or bool(_PATIENT.fullmatch(name.replace("_", "")))


def locate(
    table: Table, named: Mapping[str, str], roles: Roles, problems: list[str], joined: bool = False
) -> dict[str, int]:
    """The column of each role that the table has. Where two could be meant, it asks.

    The one column that is left is the label in Patho-Bench's tables, which also have the folds, and
    in tables that were `joined` for its sake, as STAMP's are.
    """
    found = candidates(table.names, named, roles)
    listed = ", ".join(f"`{name}`" for name in table.header if name)
    for role in (role for role in named if role not in found):
        advice = suggest(named[role], filter(None, table.header))
        problems.append(
            f"{table.name}: `columns.{role}` names no column: '{named[role]}'. {advice}"
        )
    for role, columns in found.items():
        if len({_grouping(table, column) for column in columns}) > 1:
            rivals = " or ".join(f"`{table.header[column]}`" for column in columns)
            problems.append(f"{table.name}: {rivals} could be meant. Name one as `columns.{role}`.")
    where = {role: columns[0] for role, columns in found.items()}

    if "case_id" in where and "case_id" not in named:
        where["case_id"] = _patients_of_cases(table, where["case_id"])
    elif where.keys().isdisjoint(["slide_id", "case_id"]):
        where |= _of_barcodes(table)

    others = [c for c, name in enumerate(table.names) if name and c not in where.values()]
    plain = [column for column in others if not FOLD_COLUMN.fullmatch(table.names[column])]
    if (
        "label" in where
        and "label" not in named
        and table.names[where["label"]] in _VAGUE
        and plain != others
        and plain
    ):
        del where["label"]  # beside the folds' columns, any other is as likely
        plain = []
    for choices in roles:
        held = [role for role in choices if role in where]
        settings = " or ".join(f"`columns.{role}`" for role in choices)
        if len(held) > 1:
            problems.append(f"{table.name}: it has both `{'` and `'.join(held)}`. Set {settings}.")
        elif held or any(role in named for role in choices):
            continue
        elif len(roles) == len(plain) == 1 and (joined or len(others) > 1):
            where[choices[0]] = plain[0]
        elif others or len(roles) > 1:
            problems.append(
                f"{table.name}: no column is named `{'` or `'.join(choices)}`. Set {settings} to "
                f"one of {listed}, or add an empty column if there are no labels."
            )
    return where


def _of_barcodes(table: Table) -> dict[str, int]:
    """A column of barcodes has its role whatever its name."""
    for role, test in (("case_id", is_barcode), ("slide_id", barcode_of)):
        for column in range(len(table.names)):
            if 2 * sum(bool(test(row.cell(column))) for row in table.rows) > len(table.rows):
                return {role: column}
    return {}


def _patients_of_cases(table: Table, cases: int) -> int:
    """A case may be one of a patient's several specimens. Then the patient's column counts."""
    for column, name in enumerate(table.names):
        if name.startswith("case") or not is_of_patients(name):
            continue
        pairs = {(row.cell(cases), row.cell(column)) for row in table.rows}
        own, theirs = ({pair[side] for pair in pairs} for side in (0, 1))
        if len(pairs) == len(own) > len(theirs) > 1 and "" not in theirs:
            return column
    return cases


def in_words(table: Table, where: Mapping[str, int]) -> str:
    """A sentence on each column's role. It is stored with the results, so it has no path."""
    files = " and ".join(dict.fromkeys(Path(name).name for name in table.name.split(" and ")))
    parts = (
        f"`{table.header[where[role]]}` {verb}" for role, verb in _MEANS.items() if role in where
    )
    return f"In {files}, {', '.join(parts)}."


def column_named(names: Sequence[str], wanted: str) -> list[int]:
    """Names that differ only in their signs, as `HER2+` and `HER2-`, are kept whole."""
    exact = [column for column, name in enumerate(names) if name == fold(wanted)]
    return exact or [c for c in [find_column(names, [column_key(wanted)])] if c is not None]


def _grouping(table: Table, column: int) -> tuple[int, ...]:
    """A key that is equal for two columns that group the rows alike, whatever their values."""
    seen: dict[str, int] = {}
    return tuple(seen.setdefault(fold(row.cell(column)), len(seen)) for row in table.rows)
