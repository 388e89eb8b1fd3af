"""One table in three forms: CSV with every digit, and Markdown and LaTeX for people."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bagbench.io.atomic import StrPath, write_text
from bagbench.io.csv import write_csv

Table = tuple[pd.DataFrame, pd.DataFrame]
"""The numbers, and their form for people."""

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after `\\`, a bare bracket would start an optional argument
        "]": "{]}",
        "*": "{*}",
        "–": "--",
        "’": "'",
        "Δ": r"$\Delta$",
        "λ": r"$\lambda$",
        "μ": r"$\mu$",
        "µ": r"$\mu$",
        "σ": r"$\sigma$",
        "ρ": r"$\rho$",
        "²": "$^2$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "−": "$-$",
        "₀": "$_0$",
        "₁": "$_1$",
        "†": r"$\dagger$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)
_WRAP_ABOVE = 30  # characters; longer LaTeX columns become paragraphs


def write_table(
    outputs: Sequence[StrPath], numbers: pd.DataFrame, shown: pd.DataFrame | None = None
) -> None:
    """Write a table to each output by its suffix. `shown`, if given, is the form for people."""
    for output in map(Path, outputs):
        if output.suffix == ".csv":
            write_csv(output, numbers)
        else:
            write_text(output, table_text(output.suffix, numbers if shown is None else shown))


def with_interval(row: Mapping[Any, Any], centre: str = "mean", form: str = ".3f") -> str:
    """As in `0.912 [0.880, 0.941]`, from the row's `low` and `high`; empty without a value."""
    if pd.isna(row[centre]):
        return ""
    return f"{row[centre]:{form}} [{row['low']:{form}}, {row['high']:{form}}]"


def table_text(suffix: str, frame: pd.DataFrame) -> str:
    return {".md": _markdown, ".tex": _latex}[suffix](_as_text(frame))


def read_markdown(path: Path) -> pd.DataFrame:
    """The text of a table that `write_table` wrote."""
    lines = path.read_text(encoding="utf-8").splitlines()
    header, _, *body = [
        [re.sub(r"\\(.)", r"\1", cell) for cell in line[2:-2].split(" | ")] for line in lines
    ]
    return pd.DataFrame(body, columns=header)


def _as_text(frame: pd.DataFrame) -> list[list[str]]:
    def cell(value: object) -> str:
        if value is None or value is pd.NA or value != value:
            return ""
        return f"{value:.3f}" if isinstance(value, float) else " ".join(str(value).split())

    return [[cell(value) for value in row] for row in [frame.columns, *frame.astype(object).values]]


def _markdown(rows: list[list[str]]) -> str:
    header, *body = [[re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", c) for c in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def _latex(rows: list[list[str]]) -> str:
    wide = [max(map(len, column)) > _WRAP_ABOVE for column in zip(*rows, strict=True)]
    share = (1 - 0.11 * wide.count(False)) / max(1, sum(wide)) - 0.03
    columns = "".join(f"p{{{max(share, 0.15):.2f}\\linewidth}}" if w else "l" for w in wide)
    header, *body = [" & ".join(c.translate(_LATEX) for c in row) + r" \\" for row in rows]
    lines = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    return "\n".join([*lines, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
