"""The ceiling on real tissue: a linear classifier trained on the patches' own labels.

Its evidence is pooled as the Bayes estimator pools that of synthetic instances, over every
placement of a window. It is a reference and no bound: a better patch classifier would beat it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bagbench.bags.batch import UNKNOWN, BagSource, Batch
from bagbench.bags.store import labels_of
from bagbench.io.errors import InputError
from bagbench.metrics import nll
from bagbench.models.interface import Output, SelfFitting
from bagbench.models.scan.raster import Raster

_SIDES = 16  # of the largest window
_MOST_PATCHES = 50_000  # of each class; a larger cohort is sampled
_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # scikit-learn's C


class Supervised(SelfFitting):
    centre: Tensor  # (M,)
    weight: Tensor  # (M,) with `bias`, a patch's log likelihood ratio
    bias: Tensor
    windows: Tensor  # (_SIDES,) the share of training lesions whose largest square has each side
    calibration: Tensor  # the slope and bias of a bag's logit
    blend: Tensor  # the weights of a patch's own evidence and of its windows', and a bias

    def __init__(self, width: int) -> None:
        super().__init__()
        shapes = {"centre": (width,), "weight": (width,), "bias": (), "calibration": (2,)}
        for name, shape in {**shapes, "blend": (3,)}.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("windows", torch.eye(_SIDES)[0])

    @torch.no_grad()
    def fit(self, train: BagSource, val: BagSource) -> None:
        """Validation patches choose the penalty and calibrate, if they have both classes too."""
        if not _has_both(train):
            raise InputError(
                "supervised needs labelled patches of both classes among the training bags. Give "
                "the cohort outlines or labelled tiles, or leave supervised out of `models`."
            )
        held = val if _has_both(val) else train
        self._fit_patches(_sample(train), _sample(held))
        sides = [
            _largest_square(bag, truth)
            for bag, truth in _with_patch_labels(train)
            if truth.max() == 1
        ]
        self.windows.copy_(torch.tensor(sides).bincount(minlength=_SIDES + 1)[1:] / len(sides))

        ratios, truths, patches, patch_truths = [], [], [], []
        for (bag, truth), label in zip(_with_patch_labels(val), labels_of(val), strict=True):
            ratios.append(self._evidence(bag)[0].numpy())
            truths.append(label if truth.min() == UNKNOWN else truth.max())
        for bag, truth in _with_patch_labels(held):
            stride = len(truth) // 2000 + 1
            known = np.flatnonzero(
                (truth == 1) | (truth == 0) & (np.arange(len(truth)) % stride == 0)
            )
            patches.append(self._evidence(bag)[1].numpy()[known])
            patch_truths.append(truth[known])
        self.calibration.copy_(_rising_fit(np.stack(ratios), np.array(truths)))
        self.blend.copy_(_rising_fit(np.concatenate(patches), np.concatenate(patch_truths)))

    def forward(self, batch: Batch) -> Output:
        ratios, patches = self._evidence(batch)
        calibration, blend = self.calibration.double().cpu(), self.blend.double().cpu()
        logits, scores = calibration[0] * ratios + calibration[1], patches @ blend[:2] + blend[2]
        return Output(logits.to(batch.features), scores.to(batch.features))

    def _evidence(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """(B,) each bag's log likelihood ratio, and (T, 2) each patch's own and its windows'."""
        own = ((batch.features - self.centre) @ self.weight + self.bias).double().cpu()
        raster, ratios, covers = Raster(batch), [], []
        for side, share in enumerate(self.windows.tolist(), start=1):
            if share:
                placements = raster.placements((side, side))
                sums = placements.sums(own[:, None]) + np.log(share)
                ratios.append((sums + placements.log_prior).logsumexp((1, 2)))
                covers.append(placements.spread(sums.clamp(-600, 600).exp())[:, 0] / side**2)
        around = torch.stack(covers).sum(0).log()
        return torch.stack(ratios).logsumexp(0), torch.stack([own, around], dim=1)

    def _fit_patches(self, train: tuple[Any, Any], held: tuple[Any, Any]) -> None:
        # Imported here, since it takes a second and prediction does not need it.
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(train[0])
        features, others = scaler.transform(train[0]), scaler.transform(held[0])
        # With balanced classes, the log-odds are the log likelihood ratio.
        fits = [
            LogisticRegression(C=c, class_weight="balanced", max_iter=1000).fit(features, train[1])
            for c in _PENALTIES
        ]

        def loss(fit: LogisticRegression) -> float:
            logits = fit.decision_function(others)
            return sum(float(nll(label, logits[held[1] == label])) for label in (0, 1))

        best = min(fits, key=loss)
        self.centre.copy_(torch.from_numpy(scaler.mean_))
        self.weight.copy_(torch.from_numpy(best.coef_[0] / scaler.scale_))
        self.bias.fill_(best.intercept_[0])


def _has_both(bags: BagSource) -> bool:
    return bags.instance_labels is not None and bool(np.isin([0, 1], bags.instance_labels).all())


def _with_patch_labels(bags: BagSource) -> Iterator[tuple[Batch, NDArray[np.int8]]]:
    """Each bag with its patches' labels."""
    assert bags.instance_labels is not None
    for index, truth in enumerate(np.split(bags.instance_labels, np.cumsum(bags.sizes)[:-1])):
        yield bags.batch([index]), truth


def _sample(bags: BagSource) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
    """Labelled patches, each once however many bags hold it."""
    assert bags.instance_labels is not None
    generator, features, labels = np.random.default_rng(0), [], []
    counts = np.array([(bags.instance_labels == label).sum() for label in (0, 1)])
    for bag, truth in _with_patch_labels(bags):
        kept = (truth != UNKNOWN) & (generator.random(len(truth)) * counts[truth] < _MOST_PATCHES)
        features.append(bag.features.cpu().numpy()[kept])
        labels.append(truth[kept])
    values = np.concatenate(features)
    distinct = list({row.tobytes(): index for index, row in enumerate(values)}.values())
    return values[distinct], np.concatenate(labels)[distinct]


def _largest_square(bag: Batch, truth: NDArray[np.int8]) -> int:
    """The side of the largest window that is all tumour; in a sequence, its longest run."""
    if bag.positions is None:
        return 1
    raster, tumour = Raster(bag), torch.from_numpy(truth == 1).float()[:, None]
    height, width = int(raster.heights[0]), int(raster.widths[0])
    return max(
        side
        for side in range(1, min(_SIDES, max(height, width)) + 1)
        if raster.placements((side, side)).sums(tumour).max()
        >= min(side, height) * min(side, width)
    )


def _rising_fit(values: NDArray[np.float64], labels: NDArray[np.int8]) -> Tensor:
    """Platt's scaling of (N, K) evidence, whose weights stay positive: K weights and a bias."""
    from scipy.optimize import minimize

    ones = labels.sum()
    targets = np.where(labels, (ones + 1) / (ones + 2), 1 / (len(labels) - ones + 2))
    design = np.column_stack([values, np.ones(len(labels))])

    def loss(weights: NDArray[np.float64]) -> float:
        logits = design @ weights
        return float((np.logaddexp(0, logits) - targets * logits).mean())

    bounds = [(1e-3, None)] * values.shape[1] + [(None, None)]
    return torch.from_numpy(minimize(loss, np.full(len(bounds), 0.1), bounds=bounds).x)
