"""How values are spelled in paths and wildcards."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

Cell = Mapping[str, Any]
"""One point of a grid, such as ``{"lr": 0.1, "penalty": 0.01, "option_pooling": "max"}``."""

OPTION = "option_"  # starts an axis that is an option of the model, and its column in tables
_LONGEST = 120


def number(value: float) -> str:
    """The shortest text that reads back as `value`; 2 and 2.0 are written alike."""
    return repr(float(value) + 0.0).removesuffix(".0").replace("e+", "e")


def encode(text: str) -> str:
    """Percent-encode a user's text into one visible path component, safe in a wildcard."""
    encoded = quote(text, safe="")
    return f"%{ord(encoded[0]):02X}{encoded[1:]}" if encoded[:1] in (".", "-", "~") else encoded


def slide_file(slide: str) -> str:
    """The name of a slide's bag, and of its patch labels, each in its own folder."""
    return f"{encode(slide)}.parquet"


def options_in(cell: Cell) -> dict[str, Any]:
    return {k.removeprefix(OPTION): value for k, value in cell.items() if k.startswith(OPTION)}


def without_options(cell: Cell) -> Cell:
    return {axis: value for axis, value in cell.items() if not axis.startswith(OPTION)}


def in_packs(cells: Sequence[Cell], size: int) -> list[list[Cell]]:
    """Runs of up to `size` cells that have the same options, and so are one network."""
    runs = (list(run) for _, run in groupby(cells, key=lambda cell: json.dumps(options_in(cell))))
    return [run[first : first + size] for run in runs for first in range(0, len(run), size)]


def option_text(value: Any) -> str:
    """An option's value for tables, which are shared, and so have no folder of the user's."""
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return re.sub(r'(?:^|(?<="))[~/][^"]*/', "…/", text)


def cell_name(cell: Cell) -> str:
    own = "_".join(f"{axis}{number(value)}" for axis, value in without_options(cell).items())
    return _with_options(own, cell) or "default"


def _with_options(name: str, cell: Cell) -> str:
    """Options may be any text, so their words are for reading, and a digest tells them apart."""
    if not (options := options_in(cell)):
        return name
    words = "_".join(f"{axis}-{option_text(value)}" for axis, value in options.items())
    words = re.sub(r"[^\w.-]", "", words, flags=re.ASCII)[:60]
    digest = hashlib.sha256(json.dumps(options, sort_keys=True).encode()).hexdigest()[:10]
    return f"{name}_{words}~{digest}".removeprefix("_")


def pack_name(cells: Sequence[Cell]) -> str:
    """Name cells that train together by their values, as in ``lr0.1+0.01_penalty1+0``.

    Several cells have two axes beside the options that they share, and come in the grid's order.
    """
    if len(cells) == 1:
        return cell_name(cells[0])
    outer, inner = without_options(cells[0])
    rows = [
        (number(value), "+".join(number(cell[inner]) for cell in row))
        for value, row in groupby(cells, key=lambda cell: cell[outer])
    ]
    name = "~".join(
        f"{outer}{'+'.join(value for value, _ in block)}_{inner}{columns}"
        for columns, block in groupby(rows, key=lambda row: row[1])
    )
    if len(name) > _LONGEST:
        name = f"{name[: _LONGEST - 13]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return _with_options(name, cells[0])
