"""How values are spelled in paths and wildcards."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import groupby
from urllib.parse import quote

Cell = Mapping[str, float]
"""One point of a grid, such as ``{"lr": 0.1, "penalty": 0.01}``."""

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


def cell_name(cell: Cell) -> str:
    return "_".join(f"{axis}{number(value)}" for axis, value in cell.items()) or "default"


def pack_name(cells: Sequence[Cell]) -> str:
    """Name cells that train together by their values, as in ``lr0.1+0.01_penalty1+0``.

    Several cells have two axes, and come in the grid's order.
    """
    if len(cells) == 1:
        return cell_name(cells[0])
    outer, inner = cells[0]
    rows = [
        (number(value), "+".join(number(cell[inner]) for cell in row))
        for value, row in groupby(cells, key=lambda cell: cell[outer])
    ]
    name = "~".join(
        f"{outer}{'+'.join(value for value, _ in block)}_{inner}{columns}"
        for columns, block in groupby(rows, key=lambda row: row[1])
    )
    if len(name) <= _LONGEST:
        return name
    return f"{name[: _LONGEST - 13]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"
