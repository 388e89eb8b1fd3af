"""Experts on a bag as a whole: each sums it up in a vector, and regresses the labels on that.

| Design | Of a bag |
| --- | --- |
| `mean` | Each feature's mean |
| `range` | Each feature's mean, deviation, maximum and minimum |
| `mixture` | The instances' mean similarity to landmarks: the bag's kernel mean embedding |
| `nearest` | The similarity of each landmark to the instance that is nearest to it |
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch
from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.kernel import GaussianKernel
from bagbench.models.auto.landmarks import draw_landmarks
from bagbench.models.auto.regression import ridge, sparse
from bagbench.models.auto.training_set import CLIP, TrainingSet

_LANDMARKS = 512  # among instances; twice as many among bags
_CHUNK = 4096  # instances at a time
NAMES = (
    *("mean", "mean_kernel", "mean_sparse", "range", "range_kernel", "range_sparse"),
    *("mixture", "mixture_sharp", "nearest"),
)


class Whole(Fitted):
    centre: Tensor  # (4 M,) of the range
    gain: Tensor
    widths: Tensor  # (E,) of the experts' designs
    origin: Tensor  # (P,) all designs' means, end to end
    weights: Tensor  # (P, O)
    usual: Tensor  # (2, E, O) the deviation and the mean of instances' contributions

    def __init__(self) -> None:
        super().__init__()
        self.broad, self.sharp, self.means, self.ranges = (GaussianKernel() for _ in range(4))

    def fit(self, data: TrainingSet) -> Tensor:
        """(N, E, O) each expert's output for each bag, from the fit without its fold."""
        landmarks = draw_landmarks(data.sample, data.owners, _LANDMARKS, spread=0.5)
        self.broad.fit(landmarks, sharpness=1.0)
        self.sharp.fit(landmarks.clone(), sharpness=3.0)
        summaries = data.stages.once(
            "summaries", lambda: torch.cat([self._summaries(part.batch) for part in data.parts()])
        ).to(landmarks.device)
        ranges = summaries[:, : 4 * data.bags.width]
        spread, self.centre = torch.std_mean(ranges, dim=0, correction=0)
        self.gain = torch.where(spread > 1e-5, 1 / spread, 0)
        ranges = self._ranges(summaries)
        for kernel, rows in ((self.means, ranges.chunk(4, 1)[0]), (self.ranges, ranges)):
            kernel.fit(draw_landmarks(rows, torch.arange(len(rows)), 2 * _LANDMARKS), sharpness=1.0)

        designs, held, weights = self._designs(summaries), [], []
        for name, design in zip(NAMES, designs, strict=True):
            centred = (design - design.mean(0)).cpu()
            fits = (sparse if name.endswith("sparse") else ridge)(centred, data)
            held.append((centred @ fits)[data.folds, torch.arange(len(design))])
            weights.append(fits[-1])
        self.widths = torch.tensor([design.shape[1] for design in designs]).to(ranges.device)
        self.origin = torch.cat([design.mean(0) for design in designs])
        self.weights = torch.cat(weights).to(ranges)
        contributions = self._contributions(data.sample)
        self.usual = torch.stack(torch.std_mean(contributions, dim=0, correction=0))
        return torch.stack(held, 1)

    def forward(self, batch: Batch) -> Tensor:
        """(B, E, O)."""
        designs = self._designs(self._summaries(batch))
        parts = zip(designs, self._each(self.origin), self._each(self.weights), strict=True)
        return torch.stack([(design - origin) @ w for design, origin, w in parts], 1).cpu()

    def evidence(self, batch: Batch, shares: Tensor) -> Tensor:
        """(T, O) the instances' standard deviations towards each output, under (E,) shares."""
        spread, mean = self.usual
        deviations = (self._contributions(batch.features) - mean) / spread.clamp(min=1e-30)
        return torch.einsum("teo,e->to", deviations.cpu().double(), shares)

    def _summaries(self, batch: Batch) -> Tensor:
        """(B, 4 M + 3 L) the range, the two mixtures and the nearest similarities."""
        parts = batch.features, self.broad(batch.features), self.sharp(batch.features)
        rows = []
        for bag, broad, sharp in zip(*map(batch.split, parts), strict=True):
            mean = bag.mean(0)
            spread = (bag - mean).square_().mean(0).sqrt_()
            pooled = bag.amax(0), bag.amin(0), broad.mean(0), sharp.mean(0), broad.amax(0)
            rows.append(torch.cat([mean, spread, *pooled]))
        return torch.stack(rows)

    def _ranges(self, summaries: Tensor) -> Tensor:
        return ((summaries[:, : len(self.gain)] - self.centre) * self.gain).clamp_(-CLIP, CLIP)

    def _designs(self, summaries: Tensor) -> list[Tensor]:
        ranges = self._ranges(summaries)
        means = ranges.chunk(4, 1)[0]
        broad, sharp, nearest = summaries[:, len(self.gain) :].chunk(3, 1)
        return [
            *(means, self.means(means) @ self.means.mixing, means),
            *(ranges, self.ranges(ranges) @ self.ranges.mixing, ranges),
            F.normalize(broad @ self.broad.mixing),
            F.normalize(sharp @ self.sharp.mixing),
            nearest,
        ]

    def _contributions(self, features: Tensor) -> Tensor:
        """(T, E, O) about how far each instance moves each expert.

        A kernel between bags has no such parts, and takes those of its linear sibling.
        """
        if len(features) > _CHUNK:
            return torch.cat([self._contributions(rows) for rows in features.split(_CHUNK)])
        weights = dict(zip(NAMES, self._each(self.weights), strict=True))
        extremes = (features - 1).clamp(min=0), (features + 1).clamp(max=0)
        ranges = torch.cat([features, features.square() / 2, *extremes], 1).mul_(self.gain)
        rows = {"mean": ranges.chunk(4, 1)[0], "range": ranges, "nearest": self.broad(features)}
        linear = (name.removesuffix("_kernel") for name in NAMES[:6])
        return torch.stack(
            [
                *(rows[name.partition("_")[0]] @ weights[name] for name in linear),
                rows["nearest"] @ (self.broad.mixing @ weights["mixture"]),
                self.sharp(features) @ (self.sharp.mixing @ weights["mixture_sharp"]),
                rows["nearest"] @ weights["nearest"],
            ],
            dim=1,
        )

    def _each(self, joined: Tensor) -> tuple[Tensor, ...]:
        return tuple(joined.split(self.widths.tolist()))
