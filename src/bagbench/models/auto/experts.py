"""Each expert's family, its prior probability, and how a finding describes it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from bagbench.models.auto import whole
from bagbench.models.auto.pooling import Baseline, Readout, Shape
from bagbench.models.findings import lesion
from bagbench.models.scan.raster import WHOLE_BAG, Window

# A family's experts share its prior equally, so a family gains nothing by being large.
_FAMILIES = {"mean": 3, "range": 2, "mixture": 3, "one kind": 5, "several kinds": 2, "feature": 5}
_WHOLE = {
    "mean": lesion(WHOLE_BAG),
    "range": "a signal in the spread or the extremes of the features",
    "mixture": "a signal in the mix of instances that a bag holds",
}
SIGNS = (1, -1)  # of the two sides of one output
_DIFFUSE_WEIGHT = 4  # any window sees a diffuse signal, so it must do clearly better to be named
_SECOND_FINDING = 0.25  # the share of the answer from which a second signal is named


class Expert(NamedTuple):
    family: str
    words: str
    needs_positions: bool = False
    sign: int = 0  # 1 if it looks for instances that raise the answer, and -1 if they lower it
    detail: str = ""


def list_experts(
    local: Sequence[tuple[Shape, Readout, int]], scanned: Sequence[Window], typical: float
) -> list[Expert]:
    """The experts on whole bags, the `local` ones, and last each `scan` with its window."""
    families = (name.partition("_")[0].replace("nearest", "mixture") for name in whole.NAMES)
    return [
        *(Expert(family, _WHOLE[family]) for family in families),
        *(_local(*expert) for expert in local),
        *(_scan(window, side, typical) for side, window in enumerate(scanned)),
    ]


def priors(experts: Sequence[Expert]) -> tuple[Tensor, Tensor]:
    """(E,) each expert's prior chance, up to a factor, and the number of its family."""
    sizes = Counter(expert.family for expert in experts)
    chances = [_FAMILIES[expert.family] / sizes[expert.family] for expert in experts]
    numbers = [list(_FAMILIES).index(expert.family) for expert in experts]
    return torch.tensor(chances, dtype=torch.float64), torch.tensor(numbers)


def describe(experts: Sequence[Expert], shares: Sequence[float], diffuse: bool = False) -> str:
    """What the experts with the largest shares stand for. A `diffuse` signal is in no window."""
    table = pd.DataFrame(experts).assign(share=shares)
    if diffuse:
        table.loc[table["family"].isin(["one kind", "feature"]), "words"] = _WHOLE["mean"]
    table.loc[table["family"] == "mean", "share"] *= _DIFFUSE_WEIGHT
    totals = table.groupby("words")["share"].sum().nlargest(2) / table["share"].sum()
    first, second = totals.index
    detail = table[table["words"] == first].groupby("detail")["share"].sum().idxmax()
    if totals[second] >= _SECOND_FINDING:
        return f"Found {first}{detail}, or else {second}."
    if totals[first] < 0.5:
        return f"Found what is most likely {first}{detail}."
    return f"Found {first}{detail}."


def _local(shape: Shape, readout: Readout, side: int) -> Expert:
    spatial = shape.window != (1, 1) or shape.baseline == Baseline.SURROUNDINGS
    if readout.kinds == 1:
        return Expert("one kind", lesion(shape.window), spatial, SIGNS[side])
    detail = ", of two kinds that occur together" if readout.together else ", of more than one kind"
    return Expert("several kinds", lesion(shape.window), spatial, SIGNS[side], detail)


def _scan(window: Window, side: int, typical: float) -> Expert:
    spatial = window not in ((1, 1), WHOLE_BAG)
    if 2 * math.prod(window) > max(typical, 2):
        return Expert("feature", lesion(WHOLE_BAG), spatial)
    return Expert("feature", lesion(window), spatial, SIGNS[side])
