"""Linear fits of the residuals to an (N, P) centred design: one without each fold, then on all."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto.training_set import TrainingSet
from bagbench.models.scan.shrink import shrink

_PENALTIES = torch.logspace(-4, 1, 11)  # as shares of the design's total variance


def ridge(design: Tensor, data: TrainingSet) -> Tensor:
    """(K + 1, P, O) ridge regressions, averaged over penalties by how well each predicts."""
    design, targets = design.double(), data.targets.double()
    penalties = _PENALTIES[:, None] * design.square().mean(0).sum().clamp(min=1e-12)
    fits, held = [], design.new_zeros(len(penalties), *data.residuals.shape)
    for members, target in zip(data.members.T, targets.unbind(1), strict=True):
        x, y = design[members] - design[members].mean(0), target[members]
        dual = len(x) < x.shape[1]
        values, axes = torch.linalg.eigh(x @ x.T if dual else x.T @ x)
        solved = axes @ (
            axes.T @ (y if dual else x.T @ y) / (values + len(x) * penalties)[..., None]
        )
        fits.append(x.T @ solved if dual else solved)  # (penalties, P, O)
        held[:, ~members] = design[~members] @ fits[-1]
    units = F.normalize((held - held.mean(1, keepdim=True)).flatten(1))
    correlations = (units @ F.normalize(data.residuals.flatten().double(), dim=0)).clamp(0, 0.999)
    shares = (-len(design) / 2 * (-correlations.square()).log1p()).softmax(0)
    shares = shares / held.std((1, 2)).clamp(min=1e-12)
    return torch.einsum("l,klpo->kpo", shares, torch.stack(fits)).float()


def sparse(design: Tensor, data: TrainingSet) -> Tensor:
    """(K + 1, P, O) each column's own effect, shrunk so that a few may stand out."""
    targets = F.normalize(data.targets, dim=0)
    scores = torch.einsum("np,nko->okp", design, targets)
    shrunk = torch.stack([torch.cat([shrink(row[None]) for row in rows]) for rows in scores])
    return F.normalize(shrunk.permute(1, 2, 0).flatten(1)).view(
        shrunk.shape[1], design.shape[1], -1
    )
