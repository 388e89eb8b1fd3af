"""Which columns of a table are features. A label among them can score 1.0 on noise."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.clinical import SITE_COLUMNS
from bagbench.cohorts.columns import LABEL_COLUMNS, column_named
from bagbench.cohorts.labels import Entry
from bagbench.cohorts.sheet import Table, find_column
from bagbench.config.columns import Columns
from bagbench.io.errors import InputError, some, suggest
from bagbench.io.text import is_empty, label_in, parse_number
from bagbench.tasks.names import class_key

AUGMENTED = ("augmented", "is_augmented")  # names of a flag on altered copies of a patch

_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_DOCUMENTED = ("", "instance_id", "instance_label", "patch_label", "mpp", "split", "part", "fold")
_THINGS = "instance|patch|tile|slide|bag|image|file|cell|object|sample|roi|region"
_BY_NAME = {
    "a row number": r"unnamed_?\d+(_\d+)?|(index_)?level_\d+|index|idx|row_?(no|num|number|names)"
    r"|instance_?number",
    "an id": rf"(({_THINGS})_?)?(id|idx|index|u?uid)|({_THINGS})_?name"
    "|instance|patch|tile|slide|bag|image|file_?name|(sop|series|study)_?instance_?uid",
    "a coordinate": r"(image_?position_?patient|ipp)_?[0-3xyz]?",
    "a label": r"(.+_)?(labels?|target)(_.+)?|y_?true|fold_?\d+|" + "|".join(LABEL_COLUMNS),
    "another model's output": r"(.+_)?pred(ictions?|icted)?(_.+)?"
    r"|(cnn|model|classifier)_(prob|proba|probability|score|logit|output)s?",
}
PLACE = (
    r"(coords?|pos|position|patch|tile|cent(er|re|roid)|loc|location|grid"
    r"|min|max|start|end|px|[uµμ]m)"
)
_AXES = [  # pairs of x and y, the likeliest to be positions first
    [re.compile(rf"({PLACE}_?)*{axis}0?(_?{PLACE})*") for axis in "xy"],
    [
        re.compile(rf"({PLACE}_?)*({axis})")
        for axis in ("col|column|left|centroid_1", "row|top|centroid_0")
    ],
]
_FEWEST_ROWS = 20  # among fewer, a real feature may look like a count or a label
_FAR = 1e5  # times a column's median size

Cells = Callable[[int], Iterable[object]]
"""Those of one column."""


def listed(table: Table, settings: Columns, key: str) -> list[int]:
    """The columns that a setting names."""
    given = getattr(settings, key) or []
    names = [given] if isinstance(given, str) else given
    for name in names:
        if not column_named(table.names, name):
            advice = suggest(name, filter(None, table.header))
            raise InputError(f"{table.name}: `columns.{key}` names no column: '{name}'. {advice}")
    return [column_named(table.names, name)[0] for name in names]


def by_name(
    table: Table, taken: Collection[int], settings: Columns
) -> tuple[list[int], list[int], dict[int, str]]:
    """The columns of x and y, those that may be features, and why each of the others is none."""
    chosen = listed(table, settings, "features")
    closed = {*taken, *listed(table, settings, "ignore")}
    free = {c: name for c, name in enumerate(table.names) if c not in closed and c not in chosen}
    places: list[tuple[int, ...]] = []
    for axes in _AXES:
        found = [
            sorted((c for c in free if a.fullmatch(free[c])), key=lambda c: len(free[c]))
            for a in axes
        ]
        places += zip(*found, strict=False)
    position = list(places[0]) if places else []
    dropped = {column: "a coordinate" for pair in places[1:] for column in pair}
    for column, name in free.items():
        if name in _DOCUMENTED or name in AUGMENTED:
            dropped[column] = ""
        elif table.header[column].startswith("..."):  # as R's readr names a column without a name
            dropped[column] = "a row number"
        elif kinds := [kind for kind, form in _BY_NAME.items() if re.fullmatch(form, name)]:
            dropped[column] = kinds[0]
    if chosen:
        return position, chosen, {}
    return position, [c for c in free if c not in dropped and c not in position], dropped


def augmented_rows(table: Table, cells: Cells) -> NDArray[np.bool_] | None:
    """The rows that a column flags as augmented, if the table has such a column."""
    if (column := find_column(table.names, AUGMENTED)) is None:
        return None
    flags = []
    for row, cell in zip(table.rows, map(str, cells(column)), strict=True):
        flag = False if is_empty(cell) else _FLAGS.get(cell.casefold(), parse_number(cell))
        if flag is None:
            raise InputError(
                f"{table.name}, row {row.number}: `{table.header[column]}` is '{cell}'. Give 1 for "
                "an augmented row and 0 for an original, or rename the column."
            )
        flags.append(flag)
    return np.array(flags, bool)


def bag_columns(
    table: Table, settings: Columns, cells: Cells, bags: Sequence[str]
) -> dict[int, dict[str, str]]:
    """The columns of sites, covariates and subgroups, each with the bags' values, if any."""
    named = settings.clinical
    chosen, values = listed(table, settings, "features"), dict[int, dict[str, str]]()
    found = {c: n for n in (*SITE_COLUMNS, "site", *named) for c in column_named(table.names, n)}
    for column in (c for c, name in found.items() if name in named or c not in chosen):
        pairs = zip(bags, cells(column), strict=True)
        held = dict(filled := [(b, str(c)) for b, c in pairs if c is not None and label_in(str(c))])
        mixed = sorted({bag for bag, text in filled if class_key(text) != class_key(held[bag])})
        if mixed and (name := found[column]) in named:
            raise InputError(f"{table.name}: `{name}` varies in the bag {some(mixed)}. Correct it.")
        values[column] = {} if mixed else held
    return values


def of_whole_bags(columns: Iterable[int], cells: Cells, bags: Sequence[str]) -> list[int]:
    """The columns that are constant within each bag, such as an age or another model's answer.

    A column that is constant over the whole table cannot leak the label. If each bag is one
    instance, this test cannot tell such columns from features.
    """

    def describes_bags(column: int) -> bool:
        held: dict[str, object] = {}
        for bag, cell in zip(bags, map(str, cells(column)), strict=True):
            number = None if is_empty(cell) else parse_number(cell)
            value = cell if number is None else number
            if held.setdefault(bag, value) != value:
                return False
        return len(values := set(held.values())) > 1 or isinstance(values.pop(), str)

    return list(filter(describes_bags, columns)) if len(set(bags)) < len(bags) else []


def by_value(
    blocks: Mapping[int, NDArray[Any]], entries: Sequence[Entry], marks: NDArray[Any] | None
) -> dict[int, str]:
    """The columns whose values count the rows or repeat labels, such as the instances' `marks`."""
    _, first, bags = np.unique([e.id for e in entries], return_index=True, return_inverse=True)
    if len(entries) < _FEWEST_ROWS:
        return {}
    outcomes = [
        [class_key(getattr(entries[row], key)) for row in first] for key in ("label", "time")
    ]
    same_bag, found = bags[1:] == bags[:-1], {}
    for column, block in blocks.items():
        if block.shape[1] > 1 or not np.isfinite(block).all():
            continue
        values, steps = block[:, 0], np.diff(block[:, 0])
        numbered = (steps > 0).all() or (np.diff(np.sort(values)) == 1).all()
        if (values % 1 == 0).all() and (
            numbered or (same_bag.any() and (steps[same_bag] == 1).all())
        ):
            found[column] = "a row number"
        elif len(first) == len(entries) and any(_is_copy(values[first], o) for o in outcomes):
            found[column] = "a copy of the label"
        elif np.unique(values).tolist() == [0, 1] and (
            _is_copy(np.bincount(bags, values) > 0, outcomes[0])
            or (marks is not None and (marks == 1) @ values == values.sum() >= _FEWEST_ROWS / 2)
        ):
            found[column] = "an instance label, which `columns.instance_label` can name"
    return found


def no_features(table: Table, dropped: Mapping[int, str]) -> list[str]:
    """A remark on the columns whose being left out may surprise, if there are any."""
    named = [f"`{table.header[column]}` ({why})" for column, why in dropped.items() if why]
    return [f"these columns are no features: {', '.join(named)}"] if named else []


def in_runs(names: Sequence[str]) -> list[str]:
    """The names, with a run such as `f0`, `f1`, … `f7` shortened to its first and last."""

    def run_of(place: int) -> object:
        found = re.fullmatch(r"(.*?)(\d+)(\D*)", names[place])
        return (found[1], int(found[2]) - place, found[3]) if found else place

    runs = ([names[place] for place in run] for _, run in groupby(range(len(names)), run_of))
    return [f"{run[0]} to {run[-1]}" if len(run) > 3 else ", ".join(run) for run in runs]


def _is_copy(values: NDArray[Any], labels: Sequence[str]) -> bool:
    """Whether each label has a value of its own; if there are many, in order or reversed."""
    pairs = sorted({pair for pair in zip(values.tolist(), labels, strict=True) if pair[1]})
    if not len(pairs) == len({value for value, _ in pairs}) == len({key for _, key in pairs}) > 1:
        return False
    steps = np.diff([parse_number(label) or 0 for _, label in pairs])
    return len(pairs) <= len(values) / 4 or bool((steps > 0).all() or (steps < 0).all())


def far_out(features: NDArray[Any]) -> list[tuple[int, int]]:
    """The row and column of each column's largest value, where that dwarfs the others."""
    found = []
    for column in np.flatnonzero(np.maximum(features.max(0), -features.min(0)) > _FAR).tolist():
        sizes = np.abs(features[:, column])
        ordered = np.sort(sizes[sizes > 0])
        if sizes.max() > _FAR * ordered[(len(ordered) - 1) // 2]:
            found.append((int(sizes.argmax()), column))
    return found


def _is_blank(cell: str) -> bool:
    """A formula's error, such as `#REF!`, is not: it is best named with its row and column."""
    return is_empty(cell) and not re.fullmatch(r"#.+[!?]", cell)


def text_numbers(table: Table, columns: Sequence[int]) -> NDArray[np.float64]:
    """(T, len(columns)) from cells of text. An empty cell is NaN."""
    values = np.empty((len(table.rows), len(columns)))
    marked: dict[str, str] = {}  # the first number with each decimal mark
    for index, row in enumerate(table.rows):
        cells = [row.cell(column) for column in columns]
        for mark in (mark for mark in ".," if mark not in marked and mark in "".join(cells)):
            marked[mark] = f"'{next(c for c in cells if mark in c)}' in row {row.number}"
        if len(marked) == 2:
            raise InputError(
                f"{table.name}: {' and '.join(marked.values())} have different decimal marks. "
                "Use one mark, and no separators of thousands."
            )
        numbers = [np.nan if (n := parse_number(c)) is None and _is_blank(c) else n for c in cells]
        if None in numbers:
            wrong = numbers.index(None)
            raise InputError(
                f"{table.name}, row {row.number}, column {columns[wrong] + 1}: "
                f"'{cells[wrong]}' is not a number. Correct it, or list the column under "
                "`columns.ignore`."
            )
        values[index] = numbers
    return values
