"""The user's own split files: a column or a file of ids for each part, or a row for each slide."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bagbench.cohorts.columns import FOLD_COLUMN, ID_COLUMNS
from bagbench.cohorts.files import IdMatcher, suffix_of, walk
from bagbench.cohorts.sheet import (
    Table,
    column_key,
    column_keys,
    file_of,
    find_column,
    find_table,
    read_sheets,
)
from bagbench.io.errors import InputError

_PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
PART_OF = {word: part for part, words in _PARTS.items() for word in words}
_PART_COLUMNS = ("split", "part", "set", "subset")
_TRUTH = {"true": True, "false": False}

UserSplit = dict[str, list[str]]
"""The ids in each part. Those of `val` may be none."""


def split_files(path: str) -> list[Path]:
    """The split files at `path`, with `splits_2` before `splits_10`."""
    if file_of(path).is_file():
        return [Path(path).expanduser()]
    kinds = (".csv", ".tsv", ".txt", ".xlsx")
    tables = [Path(file.path) for file in walk(path, "splits") if suffix_of(file) in kinds]
    # CLAM writes two more files beside each split.
    files = [
        table
        for table in tables
        if not table.stem.endswith("_descriptor")
        and not (table.stem.endswith("_bool") and table.with_stem(table.stem[:-5]) in tables)
    ]
    if not files:
        raise InputError(f"{path}: there is no split file here. Check `splits`.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def read_splits(path: str, known_ids: Iterable[str]) -> list[UserSplit]:
    """Read every split. Ids that match none of `known_ids` stay as they are written."""
    match = IdMatcher(known_ids)
    splits = []
    for file, listed in _listed(split_files(path)):
        parts = {
            part: list(dict.fromkeys(_matched(slide, match) for slide in listed.get(part, ())))
            for part in _PARTS
        }
        for part in ("train", "test"):
            if not parts[part]:
                raise InputError(f"{file}: no slide is in the {part} part. List some.")
        splits.append(parts)
    return splits


def _listed(files: Sequence[Path]) -> Iterator[tuple[Path, UserSplit]]:
    """Files such as `train_0.csv` and `test_0.csv`, which each list one part, make one split.

    A part whose file has no number, such as a lone `test.csv`, serves each split that lacks it.
    """
    by_part: dict[Path, dict[str, UserSplit]] = defaultdict(lambda: defaultdict(dict))
    for file in files:
        words = re.findall(r"[a-z]+|\d+", file.stem.casefold())
        named = [PART_OF[word] for word in words if word in PART_OF]
        splits = _in_file(file, named[0] if len(named) == 1 else None)
        if len(named) == len(splits) == 1 and set(splits[0]) == {*named}:
            by_part[file.parent]["_".join(w for w in words if w not in PART_OF)] |= splits[0]
        else:
            yield from ((file, split) for split in splits)
    for folder, found in by_part.items():
        common = (
            found.pop("") if "" in found and len(found) > 1 and "train" not in found[""] else {}
        )
        yield from ((folder / name, common | parts) for name, parts in found.items())


def _in_file(file: Path, part: str | None) -> list[UserSplit]:
    """`part` is the one that the file is named after."""
    rows = next(read_sheets(file)) if part else []
    if part and all(len(row.cells) == 1 for row in rows):
        has_header = bool(rows) and (
            _has_ids(key := column_keys(rows[0].cells)) or key[0] in PART_OF
        )
        return [{part: [row.cells[0] for row in rows[has_header:]]}]
    tests = [lambda names: _is_wide(names) or _is_long(names), *([_has_ids] if part else [])]
    table = find_table(
        file, tests, "the columns `train`, `val` and `test`, or `slide_id` and `split`"
    )
    if _is_long(table.names):
        folds, fold = defaultdict(list), find_column(table.names, ["fold"])
        for row in table.rows:
            folds[row.cell(fold).zfill(20)].append(row)
        whole = all(
            len({r.cell(_part_columns(table.names)[0]) for r in rows}) > 1
            for rows in folds.values()
        )
        tables = [replace(table, rows=folds[key]) for key in sorted(folds)] if whole else [table]
        return [_long_parts(own, column) for own in tables for column in _part_columns(table.names)]
    if _is_wide(table.names):
        return [_wide_parts(table)]
    ids = (row.cell(find_column(table.names, ID_COLUMNS)) for row in table.rows)
    return [{str(part): list(filter(None, ids))}]


def _matched(slide: str, match: IdMatcher) -> str:
    # pandas writes a ragged column of whole numbers as floats.
    return match(slide) or (re.fullmatch(r"\d+\.0", slide) and match(slide[:-2])) or slide


def _is_wide(names: list[str]) -> bool:
    return None not in (find_column(names, _PARTS["train"]), find_column(names, _PARTS["test"]))


def _is_long(names: list[str]) -> bool:
    return _has_ids(names) and bool(_part_columns(names))


def _has_ids(names: list[str]) -> bool:
    return find_column(names, ID_COLUMNS) is not None


def _part_columns(names: list[str]) -> list[int]:
    """One column, or as Patho-Bench has them, one for each fold."""
    if (column := find_column(names, _PART_COLUMNS)) is not None:
        return [column]
    folds = [column for column, name in enumerate(names) if FOLD_COLUMN.fullmatch(name)]
    return sorted(folds, key=lambda column: int(names[column].lstrip("fold_")))


def _wide_parts(table: Table) -> UserSplit:
    parts = {}
    for part, choices in _PARTS.items():
        column = find_column(table.names, choices)
        filled = [(row, row.cell(column)) for row in table.rows if row.cell(column)]
        if all(cell.casefold() in _TRUTH for _, cell in filled):  # CLAM's `splits_K_bool.csv`
            parts[part] = [row.cell(0) for row, cell in filled if _TRUTH[cell.casefold()]]
        else:
            parts[part] = [cell for _, cell in filled]
    return parts


def _long_parts(table: Table, column: int) -> UserSplit:
    slide, parts = find_column(table.names, ID_COLUMNS), defaultdict(list)
    for row in (row for row in table.rows if row.cell(column)):
        part = PART_OF.get(column_key(row.cell(column)))
        if part is None or not row.cell(slide):
            raise InputError(
                f"{table.name}, row {row.number}: '{row.cell(slide)}' is in the part "
                f"'{row.cell(column)}'. Give an id, and train, val or test."
            )
        parts[part].append(row.cell(slide))
    return parts
