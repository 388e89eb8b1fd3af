"""The model: one direction, and a mixture of windows and shifts along it."""

import math
from dataclasses import astuple, replace
from typing import Any

import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.bags.store import labels_of
from bagbench.models.instance_scores import squashed
from bagbench.models.interface import Output, SelfFitting
from bagbench.models.scan.hypotheses import KEPT, Mixture, label_likelihood
from bagbench.models.scan.noise import Noise
from bagbench.models.scan.raster import WHOLE_BAG, Raster, Window
from bagbench.models.scan.sample import Sample
from bagbench.models.scan.search import Candidate, candidates
from bagbench.tasks.base import Array

_SIMPLICITY = 2.0  # nats by which a fitted direction must beat the single feature
_SUPPORT = 1.0  # nats by which a fit must predict the labels better than their base rate does
_STRONG = 3.0  # nats, or odds of 20 to 1: the bags or the labels must favour the fit by so much
_LEAST = 1e-30  # of the scores that are chances
_REACH = 100.0  # standard deviations; a nearly constant training feature can later be huge


class Scan(SelfFitting):
    centre: Tensor  # (M,)
    reach: Tensor  # (M,) how far from its centre a feature is taken to lie, at most
    direction: Tensor  # (M,) over the raw features
    noise: Tensor  # location, scale and degrees of freedom along the direction
    windows: Tensor  # (H, 2) rows and columns, most probable first
    shifts: Tensor  # (H,) in units of the noise's scale
    log_weights: Tensor  # (H,) -inf where a place is unused
    calibration: Tensor  # slope and bias
    generative: Tensor  # () bool
    grain: Tensor  # () the side of a window's cells, in grid steps

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("reach", torch.full([width], torch.inf))
        self.register_buffer("direction", torch.zeros(width))
        self.register_buffer("noise", torch.tensor([0, 1, torch.inf]).double())
        self.register_buffer("windows", torch.ones(KEPT, 2, dtype=torch.int64))
        self.register_buffer("shifts", torch.zeros(KEPT).double())
        self.register_buffer("log_weights", torch.zeros(KEPT).double().log_softmax(0))
        self.register_buffer("calibration", torch.zeros(2).double())
        self.register_buffer("generative", torch.tensor(True))
        self.register_buffer("grain", torch.tensor(1))

    @torch.no_grad()
    def fit(self, train: BagSource, val: BagSource) -> None:
        """Fit from a few starts. The validation bags only help to choose among those fits."""
        sample = Sample(train, labels_of(train))
        self._choose(sample, list(candidates(sample)), val)

    @torch.no_grad()
    def fit_one_feature(self, train: BagSource, labels: Array) -> Tensor:
        """Fit the best single feature, and give each training bag's logit from other folds' choice.

        Only its window and shift have seen all labels. Refined directions have no such logits:
        each round passes a fold's labels on to the others.
        """
        sample = Sample(train, labels)
        found = next(candidates(sample))
        self._choose(sample, [found], None)
        mixture = self._mixture()
        ratios = [mixture.log_ratios(*pair)[0] for pair in sample.by_raster(found.values)]
        return mixture.slope * torch.cat(ratios) + mixture.bias

    def _choose(self, sample: Sample, found: list[Candidate], val: BagSource | None) -> None:
        # The bags' likelihood tells fits apart best, but only where it describes them.
        generative = all(candidate.weighing.mixture.generative for candidate in found)
        merits = [self._merit(sample, candidate, val, generative) for candidate in found]
        merits[0] += _SIMPLICITY
        merit, best = max(zip(merits, found, strict=True), key=lambda pair: pair[0])
        mixture = best.weighing.mixture
        # Windows may occur in both classes alike. Finding them then says nothing about the label.
        support = self._merit(sample, best, val, generative=False)
        if support < _SUPPORT or max(merit, support) < _STRONG:
            mixture = replace(mixture, slope=0.0, bias=float(sample.labels.double().mean().logit()))
        elif mixture.generative:  # tend to the base rate as far as there may be no signal at all
            mixture = replace(
                mixture, slope=max(float(torch.tensor(merit - _SIMPLICITY).sigmoid()), 0.01)
            )
        self._keep(sample, best.direction, mixture)

    def forward(self, batch: Batch) -> Output:
        values, mixture = self._values(batch), self._mixture()
        raster = Raster(batch, int(self.grain))
        ratios, inside = mixture.log_ratios(raster, values)
        logits = mixture.slope * ratios + mixture.bias
        if mixture.generative and mixture.slope:
            scores = _above_zero(logits.sigmoid()[raster.owner] * inside, values)
        else:  # a lesion may well exceed the window, so instances must not compete for it
            scores = squashed(mixture.local_shift(raster, values))
        return Output(logits.to(batch.features), scores.to(batch.features))

    def deviations(self, batch: Batch) -> Tensor:
        """(2, T) in standard deviations: the mean shift around each instance, and its own."""
        area = 1 if self.window == WHOLE_BAG else math.prod(self.window)
        mixture, values = self._mixture(), self._values(batch)
        around = mixture.local_shift(Raster(batch, int(self.grain)), values) * math.sqrt(area)
        return torch.stack([around, (values - mixture.noise.location) / mixture.noise.scale])

    @property
    def window(self) -> Window:
        """The most probable one."""
        rows, columns = self.windows[0].tolist()
        return rows, columns

    def finding(self) -> str:
        if not self.calibration[0]:
            return (
                "Found nothing, so every bag gets the base rate. The instance scores follow a "
                "direction that the labels do not support."
            )
        found = f"Found {_in_words(self.window)}."
        if self.generative:
            return found
        return (
            f"{found} The labels contradict the one-window model, so it fell back on Platt's "
            "scaling, and its instance scores rank but are no probabilities."
        )

    def _merit(
        self, sample: Sample, found: Candidate, val: BagSource | None, generative: bool
    ) -> float:
        """The log likelihood ratio against no signal, of the bags or else of their labels.

        It covers the training bags, and any validation bags.
        """
        weighing = found.weighing
        if val is None:
            return weighing.evidence if generative else weighing.fit
        self._keep(sample, found.direction, weighing.mixture)
        logits = torch.cat([self(batch).logits for batch in in_order(val)]).double().cpu()
        labels = torch.from_numpy(labels_of(val)).bool()
        base = sample.labels.double().mean().logit()
        if generative:
            return weighing.evidence + float((logits - base)[labels].sum())
        gain = label_likelihood(labels, logits) - label_likelihood(labels, base)
        return weighing.fit + float(gain)

    def _keep(self, sample: Sample, direction: Tensor, mixture: Mixture) -> None:
        used = len(mixture.shifts)
        self.grain.fill_(sample.grain)
        self.centre.copy_(sample.centre)
        self.reach.copy_(_REACH / sample.gain)
        self.direction.copy_(direction * sample.gain)
        self.noise.copy_(torch.tensor(astuple(mixture.noise), dtype=torch.float64))
        self.windows.fill_(1)[:used] = mixture.windows
        self.shifts.zero_()[:used] = mixture.shifts
        self.log_weights.fill_(-torch.inf)[:used] = mixture.log_weights
        self.calibration.copy_(torch.tensor([mixture.slope, mixture.bias], dtype=torch.float64))
        self.generative.fill_(mixture.generative)

    def _values(self, batch: Batch) -> Tensor:
        centred = (batch.features - self.centre).clamp_(-self.reach, self.reach)
        return (centred @ self.direction).double().cpu()

    def _mixture(self) -> Mixture:
        slope, bias = self.calibration.tolist()
        hypotheses = self.windows.cpu(), self.shifts.cpu(), self.log_weights.cpu()
        return Mixture(Noise(*self.noise.tolist()), *hypotheses, slope, bias, bool(self.generative))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        """Weights before format 3 have no limit and no grain."""
        state.setdefault(f"{prefix}grain", self.grain)
        state.setdefault(f"{prefix}reach", self.reach)
        super()._load_from_state_dict(state, prefix, *more)


def _above_zero(chances: Tensor, values: Tensor) -> Tensor:
    """Chances too small for single precision keep an order: that of the instances' own values."""
    return chances.maximum(_LEAST * squashed(values))


def _in_words(window: Window) -> str:
    """A window of one instance says nothing of where the others lie: there may be no positions."""
    if window == WHOLE_BAG:
        return "a diffuse signal, spread over the bag"
    if max(window) == 1:
        return "a signal in single instances"
    size = max(window) if min(window) == 1 else " × ".join(map(str, window))
    return f"a compact lesion of about {size} instances"
