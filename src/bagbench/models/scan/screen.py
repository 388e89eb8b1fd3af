"""An exhaustive search over single features, for shifts that a bag's mean would drown."""

import torch
from torch import Tensor

from bagbench.models.scan.hypotheses import log_total
from bagbench.models.scan.raster import Placements, Raster, Window
from bagbench.models.scan.sample import Sample, without_each

_STRENGTHS = (1.2, -1.2, 2.2, -2.2, 3.6, -3.6)  # of a window's sum, in its standard deviations
_CLIP = 4.5  # so that one outlier cannot carry a feature
_BAGS, _INSTANCES = 512, 200_000  # of the positive class; the search stops at either
_VALUES = 2**19  # of features at a time, which then stay in the cache


def screen(sample: Sample, filters: Tensor | None) -> Tensor:
    """(F + 1, M) each feature's posterior chance of being the one that rises, less that of falling.

    Column j of the (M, M) `filters` is the best detector of a shift in feature j; None stands
    for the identity.
    """
    windows = _coarse(sample.windows)
    totals = sample.gain.new_zeros(
        sample.fold_count, len(windows), len(_STRENGTHS) // 2, 2, sample.bags.width
    )
    gain = sample.gain.to(sample.centre)
    matched = None if filters is None else filters.to(gain)
    chosen = sample.labels.nonzero().squeeze(1)[:_BAGS]
    sizes = sample.sizes[chosen]
    chosen = chosen[sizes.cumsum(0) - sizes < _INSTANCES]
    for bags in chosen.split(max(1, 2048 // int(sizes.max()))):
        batch = sample.bags.batch(bags.numpy())
        values = (batch.features - sample.centre) * gain
        each = list(map(Raster(batch, sample.grain).placements, windows))
        values = (values if matched is None else values @ matched).clamp_(-_CLIP, _CLIP).cpu()
        parts = values.split(max(1, _VALUES // len(values)), dim=1)
        ratios = torch.cat([_log_ratios(each, part) for part in parts], dim=2)
        totals.flatten(1, 3).index_add_(0, sample.bag_folds[bags], ratios.double())
    evidence = without_each(totals).logsumexp((1, 2))  # (F + 1, 2, M)
    rises, falls = evidence.flatten(1).softmax(1).chunk(2, dim=1)
    return rises - falls


def _log_ratios(windows: list[Placements], values: Tensor) -> Tensor:
    """(B, windows × strengths, features) log likelihood ratios."""
    values, ratios = values.contiguous(), []
    for placements in windows:
        z = placements.sums(values).div_(placements.counts.clamp(min=1).sqrt())
        prior = placements.log_prior.float()
        ratios += [log_total(torch.add(prior - s * s / 2, z, alpha=s)) for s in _STRENGTHS]
    return torch.stack(ratios, dim=1)


def _coarse(windows: list[Window]) -> list[Window]:
    """Squares or runs, each at least half as large again as the last."""
    flat = len({rows for rows, _ in windows[:-1]}) == 1 or len({c for _, c in windows[:-1]}) == 1
    kept = windows[:1]
    for rows, columns in windows[1:-1]:
        if (flat or rows == columns) and rows * columns >= 1.5 * kept[-1][0] * kept[-1][1]:
            kept.append((rows, columns))
    return kept
