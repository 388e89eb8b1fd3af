"""What each expert stands for: its family, its chance before any label is seen, and its words."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from bagbench.models.auto import whole
from bagbench.models.auto.pooling import Against, Reading, Shape
from bagbench.models.findings import lesion
from bagbench.models.scan.raster import WHOLE_BAG, Window

# A family's members share its chance equally, so a family gains nothing by being large.
_FAMILIES = {"mean": 3, "range": 2, "mixture": 3, "one kind": 5, "several kinds": 2, "feature": 5}
_WHOLE = {
    "mean": lesion(WHOLE_BAG),
    "range": "a signal in the spread or the extremes of the features",
    "mixture": "a signal in the mix of instances that a bag holds",
}
SIGNS = (1, -1)  # of the two sides of one output
_PLAINEST = 4  # any window sees a diffuse signal, so a window must do clearly better to be named
_WORTH_A_WORD = 0.25  # of the answer, for a second finding


class Member(NamedTuple):
    family: str
    words: str
    needs_positions: bool = False
    sign: int = 0  # 1 if it looks for instances that raise the answer, and -1 if they lower it
    detail: str = ""


def roster(
    local: Sequence[tuple[Shape, Reading, int]], scanned: Sequence[Window], typical: float
) -> list[Member]:
    """The experts on whole bags, the `local` ones, and last each `scan` with its window."""
    families = (name.partition("_")[0].replace("nearest", "mixture") for name in whole.NAMES)
    return [
        *(Member(family, _WHOLE[family]) for family in families),
        *(_local(*expert) for expert in local),
        *(_scan(window, side, typical) for side, window in enumerate(scanned)),
    ]


def priors(members: Sequence[Member]) -> tuple[Tensor, Tensor]:
    """(E,) each expert's prior chance, up to a factor, and the number of its family."""
    sizes = Counter(member.family for member in members)
    chances = [_FAMILIES[member.family] / sizes[member.family] for member in members]
    numbers = [list(_FAMILIES).index(member.family) for member in members]
    return torch.tensor(chances, dtype=torch.float64), torch.tensor(numbers)


def in_words(members: Sequence[Member], shares: Sequence[float], diffuse: bool = False) -> str:
    """What the experts with the largest shares stand for. A `diffuse` signal is in no window."""
    table = pd.DataFrame(members).assign(share=shares)
    if diffuse:
        table.loc[table["family"].isin(["one kind", "feature"]), "words"] = _WHOLE["mean"]
    table.loc[table["family"] == "mean", "share"] *= _PLAINEST
    totals = table.groupby("words")["share"].sum().nlargest(2) / table["share"].sum()
    first, second = totals.index
    detail = table[table["words"] == first].groupby("detail")["share"].sum().idxmax()
    if totals[second] >= _WORTH_A_WORD:
        return f"Found {first}{detail}, or else {second}."
    if totals[first] < 0.5:
        return f"Found what is most likely {first}{detail}."
    return f"Found {first}{detail}."


def _local(shape: Shape, reading: Reading, side: int) -> Member:
    spatial = shape.window != (1, 1) or shape.against == Against.SURROUNDINGS
    if reading.kinds == 1:
        return Member("one kind", lesion(shape.window), spatial, SIGNS[side])
    detail = ", of two kinds that occur together" if reading.together else ", of more than one kind"
    return Member("several kinds", lesion(shape.window), spatial, SIGNS[side], detail)


def _scan(window: Window, side: int, typical: float) -> Member:
    spatial = window not in ((1, 1), WHOLE_BAG)
    if 2 * math.prod(window) > max(typical, 2):
        return Member("feature", lesion(WHOLE_BAG), spatial)
    return Member("feature", lesion(window), spatial, SIGNS[side])
