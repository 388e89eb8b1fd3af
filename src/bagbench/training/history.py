"""The record of a fit, epoch by epoch, and the choice among grid cells. No torch is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.formats import read_frame
from bagbench.io.names import OPTION


@dataclass(frozen=True)
class Criterion:
    """The column of the history that says which epoch or cell is better."""

    column: str
    higher_is_better: bool


VAL_AUROC = Criterion("val_auroc", higher_is_better=True)
VAL_LOSS = Criterion("val_loss", higher_is_better=False)


def read_histories(paths: Sequence[StrPath]) -> pd.DataFrame:
    """The histories of several fits as one; the column `fit` is each row's place in `paths`."""
    return joined([read_frame(file, "history")[0].assign(fit=i) for i, file in enumerate(paths)])


def joined(histories: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """An option whose values are numbers and words becomes text, which can be sorted and stored."""
    history = pd.concat(histories, ignore_index=True)
    mixed = history.filter(regex=f"^{OPTION}").select_dtypes(exclude="number")
    return history.astype(dict.fromkeys(mixed, str))


def choose(history: pd.DataFrame, criterion: Criterion, axes: Iterable[str]) -> dict[str, Any]:
    """The row of the best cell's best epoch.

    Ties go to the larger values of `axes`, so the order and packing of cells play no part.
    """
    best = history[history["best"]]
    if best.empty:
        raise InputError(
            "every grid cell diverged in its first epoch, so there is no model to choose. Add a "
            "smaller learning rate to the grid. A model of your own may also have a log, a root or "
            "a division that leaves its range once the weights move."
        )
    keys = [criterion.column, *axes]
    ascending = [not criterion.higher_is_better] + [False] * (len(keys) - 1)
    row = best.sort_values(keys, ascending=ascending).to_dict("records")[0]
    return {str(column): value for column, value in row.items()}
