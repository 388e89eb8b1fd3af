"""Once a fit has found a signal: which claims hold of it, and how it is to be mapped."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto.blend import Blend
from bagbench.models.auto.experts import Expert
from bagbench.models.auto.finding import DECISIVE, Claim, Tests, measure
from bagbench.models.auto.lesion import Lesion
from bagbench.models.auto.training_set import Part, TrainingSet
from bagbench.models.scan.raster import Raster

# From (E,) shares to a batch's (2, T, O) deviations, as windows pool them and alone
Mapper = Callable[[Tensor], Tensor]

_MINOR = 0.02  # of the best expert's chance: a smaller one is not worth a map
_ROUNDING = 1e-6  # nats that an expert without a slope can seem to gain


class Examination(NamedTuple):
    claims: list[Claim]
    holders: Tensor  # (S,) whether the bags on each side of the labels hold a lesion
    shares: Tensor  # (E,) of the map
    lesion: Lesion  # fitted only if there is one output, and one side holds it


def examine(
    data: TrainingSet,
    found: Blend,
    experts: Sequence[Expert],
    sides: Tensor,
    batches: Iterable[tuple[Part, Mapper]],
) -> Examination:
    """Test the claims on the own experts of each of the (S, O) sides."""
    outputs, signs = data.task.outputs, sides.sum(1)
    searchers = [_searchers(found, experts, side) for side in range(len(sides) // outputs)]
    of_whole = found.shares * torch.tensor([expert.side is None for expert in experts])
    rest, measured, scored = 1 - of_whole.sum(), [], []
    for part, mapper in batches:
        maps = torch.cat([mapper(shares) for shares in searchers], 2)
        measured.append(measure(part, maps * signs))
        if outputs == 1:
            raster = Raster(part.batch, data.layout.grain, remember=False)
            scored.append((raster, (mapper(of_whole)[1] + rest * maps[1]) * signs))
    residuals = data.objective.residuals @ sides.T
    tests = Tests(torch.cat(measured), residuals, data)
    claims, holders = tests.claims(found.gains, [expert.family for expert in experts])
    shares, lesion = found.shares, Lesion()
    if outputs == holders.sum() == 1 and (Claim.COMPACT in claims or not data.resemblance):
        side = int(holders.byte().argmax())
        shares = of_whole + rest * searchers[side]
        parts = [(raster, scores[:, side]) for raster, scores in scored]
        windows = data.windows[:1] if Claim.SCATTERED in claims else data.windows
        lesion.fit(parts, residuals[:, side] > 0, windows)
    return Examination(claims, holders, shares, lesion)


def _searchers(found: Blend, experts: Sequence[Expert], side: int) -> Tensor:
    """(E,) the shares of a side's experts among themselves, or zeros if none gains.

    A direction that was searched against the surroundings also sees kinds of normal tissue once
    those are not taken off. It is used only if it is decisively better.
    """
    own = torch.tensor([expert.side == side for expert in experts]) & (found.gains > _ROUNDING)
    plain = own & torch.tensor([not expert.surroundings for expert in experts])
    if plain.any() and found.gains[own].max() < found.gains[plain].max() + DECISIVE:
        own = plain
    chances = found.merits.masked_fill(~own, -torch.inf).softmax(0).nan_to_num()
    return F.normalize(chances * (chances > _MINOR * chances.max()), p=1, dim=0)
