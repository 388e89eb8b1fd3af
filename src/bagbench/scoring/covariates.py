"""Clinical columns as levels, and as the terms of a regression. No patient is ever dropped."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bagbench.cohorts.clinical import Values

MISSING = "(missing)"
_FEW = 5  # a column with no more different numbers than this has them as its levels


def by_bag(columns: Mapping[str, Values], slides: pd.DataFrame, key: str) -> pd.DataFrame:
    """A row for each `key` of the `slides`, with the first value that any of its slides has."""
    slides = slides.drop_duplicates("slide_id")
    table = pd.DataFrame({name: slides["slide_id"].map(own) for name, own in columns.items()})
    return table.reindex(slides.index).groupby(slides[key]).first()


def is_measured(column: "pd.Series[float]") -> bool:
    return pd.api.types.is_numeric_dtype(column) and column.nunique() > _FEW


def levels(column: "pd.Series[float]") -> "pd.Series[str]":
    """In their order, with `MISSING` last. A measurement is divided at its median."""
    names = {v: v if isinstance(v, str) else f"{v:g}" for v in sorted(column.dropna().unique())}
    if is_measured(column):
        cut = min(column.median(), list(names)[-2])
        names = {value: f"{'≤' if value <= cut else '>'} {cut:g}" for value in names}
    order = pd.CategoricalDtype(list(dict.fromkeys([*names.values(), MISSING])))
    return column.astype(object).map(names).fillna(MISSING).astype(order)


def terms(table: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """Columns of numbers, each named (column, level), as the `training` rows define them.

    A number, whose level is "", counts in standard deviations from the median, and is 0 if missing.
    Each level but the commonest has an indicator, and so has a missing value.
    """
    made: dict[tuple[str, str], pd.Series[Any]] = {}
    for name, known in training.items():
        own = table[name]
        if not pd.api.types.is_numeric_dtype(known):
            others = sorted(known.value_counts().sort_index().sort_values(kind="stable").index[:-1])
            made |= {(str(name), level): own == level for level in others}
        elif known.nunique() > 1:
            made[str(name), ""] = ((own - known.median()) / known.std()).fillna(0)
        if known.isna().any():
            made[str(name), MISSING] = own.isna()
    return pd.DataFrame(made, index=table.index, dtype=float)
