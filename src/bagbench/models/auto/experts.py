"""Each expert's family, and its prior probability."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bagbench.models.auto import whole
from bagbench.models.auto.pooling import Baseline, Readout, Shape
from bagbench.models.scan.raster import WHOLE_BAG, Window

# A family's experts share its prior equally, so a family gains nothing by being large.
_FAMILIES = {
    "mean": 3,
    "range": 2,
    "mixture": 3,
    "one kind": 5,
    "any kind": 1.5,
    "two kinds": 0.5,
    "feature": 5,
}
SIGNS = (1, -1)  # of the two sides of one output


class Expert(NamedTuple):
    family: str
    needs_positions: bool = False
    side: int | None = None  # of the labels, in whose bags it looks for instances
    surroundings: bool = False  # whether it measures instances against theirs


def list_experts(
    local: Sequence[tuple[Shape, Readout, int]], scanned: Sequence[Window]
) -> list[Expert]:
    """The experts on whole bags, the `local` ones, and last each `scan` with its window."""
    families = (name.partition("_")[0].replace("nearest", "mixture") for name in whole.NAMES)
    return [
        *map(Expert, families),
        *(_local(*expert) for expert in local),
        *(Expert("feature", w not in ((1, 1), WHOLE_BAG), side) for side, w in enumerate(scanned)),
    ]


def priors(experts: Sequence[Expert]) -> tuple[Tensor, Tensor]:
    """(E,) each expert's prior chance, up to a factor, and the number of its family."""
    sizes = Counter(expert.family for expert in experts)
    chances = [_FAMILIES[expert.family] / sizes[expert.family] for expert in experts]
    numbers = [list(_FAMILIES).index(expert.family) for expert in experts]
    return torch.tensor(chances, dtype=torch.float64), torch.tensor(numbers)


def _local(shape: Shape, readout: Readout, side: int) -> Expert:
    family = "two kinds" if readout.together else "any kind" if readout.kinds > 1 else "one kind"
    surroundings = shape.baseline == Baseline.SURROUNDINGS
    return Expert(family, shape.window != (1, 1) or surroundings, side, surroundings)
