"""The model: a weighted sum of the experts' outputs, and of their evidence for each instance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.bags.store import labels_of
from bagbench.io.errors import InputError
from bagbench.models.auto import whole
from bagbench.models.auto.blend import FOUND, Blend, blend
from bagbench.models.auto.examination import examine
from bagbench.models.auto.experts import SIGNS, Expert, list_experts, priors
from bagbench.models.auto.finding import Claim, in_words
from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.lesion import Lesion
from bagbench.models.auto.local import Local
from bagbench.models.auto.order import canonical_labels
from bagbench.models.auto.pooling import neighbours
from bagbench.models.auto.training_set import Part, Scaler, TrainingSet
from bagbench.models.auto.whitening import spaces
from bagbench.models.instance_scores import squashed
from bagbench.models.interface import Output, Resumable, Stages
from bagbench.models.per_class import by_class
from bagbench.models.scan.model import Scan
from bagbench.models.scan.raster import Raster
from bagbench.tasks import Task

_NEIGHBOUR_WEIGHT = 4.0  # relative to an instance's own, per unit of their correlation
_BAG_WEIGHT = 2.0  # relative to an instance's own, in the map of a diffuse signal


class Auto(Fitted, Resumable):
    weights: Tensor  # (E,) of the experts in the order of `list_experts`
    bias: Tensor  # (O,)
    turn: Tensor  # (O, O) undoes `canonical_labels`: from the experts' outputs to the task's
    shares: Tensor  # (E,) of the map
    evidence: Tensor  # () the log Bayes factor of some signal against none
    claims: Tensor  # each a `Claim`
    holders: Tensor  # whether a lesion lies in bags with low and with high labels, or of each class
    resemblance: Tensor  # () neighbours' correlation if the map is to be smoothed, and otherwise 0

    def __init__(self, width: int, task: Task) -> None:
        super().__init__()
        self.task, self.scaler, self.whole, self.local = task, Scaler(), whole.Whole(), Local()
        self.scan, self.scan_down = (Scan(width) if task.has_negatives else None for _ in SIGNS)
        self.lesion = Lesion()

    @torch.no_grad()
    def fit_in_stages(self, train: BagSource, val: BagSource, stages: Stages) -> None:
        """The validation bags are never read, so that they can rank this model against others."""
        labels, self.turn = canonical_labels(labels_of(train), self.task)
        task = self.task.fitted(labels)
        data = TrainingSet(train, labels, task, self.scaler, stages)
        held, searched = [self.whole.fit(data)], spaces(data)
        fits, flips = self.local.fit(data, searched)
        read = (self.local(part.raster, values) for part, values in self._held_out(data, fits))
        held.append(stages.once("read", lambda: torch.cat(list(read))))
        for scan, sign in self._scans():
            logits = torch.zeros(len(labels))
            if len(searched) == 1:  # its likelihood allows no offsets, and no smooth tissue
                logits = scan.fit_one_feature(train, labels if sign > 0 else 1 - labels)
            held.append(sign * logits[:, None, None])
        outputs = torch.cat(held, 1).double()
        outputs[~data.tested] = outputs[data.tested].mean(0).nan_to_num()
        chances, families = priors(self._experts())
        found = blend(data.objective, outputs.transpose(0, 1), chances, families, len(whole.NAMES))
        zero, one = task.in_label_units(np.array([0.0, 1.0])).tolist()
        self.weights, self.bias = (one - zero) * found.weights, zero + (one - zero) * found.bias
        self.shares, self.evidence = found.shares, torch.tensor(found.evidence)
        self.resemblance = torch.zeros(())
        if found.evidence >= FOUND:
            self._examine(data, fits * flips[..., None].to(fits), found)
        self.local.forget_unused(self._by_part(self.shares + found.shares)[1])
        self.to(train.device)

    def forward(self, batch: Batch) -> Output:
        if batch.positions is None and self._uses_positions():
            raise InputError(
                "this fit of auto looks at neighbours, and these bags have no positions. Give them "
                "some, or fit it to bags without."
            )
        standard = replace(batch, features=self.scaler(batch.features))
        raster, values = Raster(batch, int(self.local.grain)), self.local.project(standard)
        _, of_local, of_scans = self._by_part(self.weights.cpu())
        local, unused = self.local(raster, values, of_local), torch.zeros(len(batch), 1, 1)
        scanned = [
            sign * scan(batch).logits.cpu()[:, None, None] if weight else unused
            for (scan, sign), weight in zip(self._scans(), of_scans, strict=True)
        ]
        outputs = torch.cat([self.whole(standard), local, *scanned], 1)
        logits = (self.weights.cpu() @ outputs.double() + self.bias.cpu()) @ self.turn.cpu()
        part, oriented = Part(slice(None), standard, raster), values * self.local.flips.cpu()
        maps = self._deviations(batch, part, oriented, self.shares.cpu()) @ self.turn.cpu()
        scores = squashed(self._map(part, *maps)).squeeze(1).to(batch.features)
        # The logits stay double, for labels whose differences are small beside their size.
        return by_class(batch, batch.to_device(logits.squeeze(1)), scores, self.task)

    def finding(self) -> str:
        answer = "risk" if self.task.kind == "survival" else "answer"
        ends = [f"a low {answer}", f"a high {answer}"]
        if self.task.has_classes:
            ends = [f"the class '{name}'" for name in self.task.names]
        return in_words(self.claims.tolist(), list(compress(ends, self.holders.tolist())))

    def _map(self, part: Part, pooled: Tensor, alone: Tensor) -> Tensor:
        """(T, O) high in a lesion, or where there is none, towards each output."""
        is_low = self.task.outputs == 1 and bool(self.holders[:1].any())
        if len(self.lesion.windows):
            return self.lesion.forward(part.raster, -alone[:, 0] if is_low else alone[:, 0])
        if part.batch.positions is not None and self.resemblance:
            sums, counts = neighbours(Raster(part.batch), pooled)
            weight = _NEIGHBOUR_WEIGHT * float(self.resemblance)
            pooled = (pooled + weight * sums) / (1 + weight * counts)
        if Claim.DIFFUSE in self.claims.tolist():  # an instance is shifted if its bag is
            return pooled + _BAG_WEIGHT * part.raster.means(pooled)[part.raster.owner]
        if is_low:
            return pooled.abs() if self.holders.all() else -pooled
        return pooled

    def _held_out(self, data: TrainingSet, fits: Tensor) -> Iterator[tuple[Part, Tensor]]:
        """Each batch, projected on directions that were fitted without its bags' folds."""
        for part in data.parts():
            yield part, self.local.project(part.batch, fits, data.folds[part.rows].tolist())

    def _examine(self, data: TrainingSet, fits: Tensor, found: Blend) -> None:
        pairs = zip(in_order(data.bags), self._held_out(data, fits), strict=True)
        batches = ((own[0], partial(self._deviations, raw, *own)) for raw, own in pairs)
        claims, holders, self.shares, self.lesion = examine(
            data, found, self._experts(), self.local.sides.double(), batches
        )
        self.claims = torch.tensor(claims)
        if self.task.outputs > 1:
            self.holders = holders[self.turn.argmax(0)]
        else:  # the first side is the high one
            self.holders = holders.flip(0) if self.turn > 0 else holders
        if Claim.COMPACT in claims and not len(self.lesion.windows):
            self.resemblance = torch.tensor(data.resemblance)

    def _deviations(self, batch: Batch, part: Part, values: Tensor, shares: Tensor) -> Tensor:
        """(2, T, O) how far each instance stands out towards each output: pooled, and alone."""
        of_whole, of_local, of_scans = self._by_part(shares)
        total = self.local.evidence(part.raster, values, of_local)
        if of_whole.any():
            total += self.whole.evidence(part.batch, of_whole)
        for (scan, sign), share in zip(self._scans(), of_scans, strict=True):
            if share:
                total += sign * share * scan.deviations(batch)[..., None]
        return total

    def _by_part(self, shares: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            shares.split([len(whole.NAMES), len(self.local.experts()), len(self._scans())])
        )

    def _scans(self) -> list[tuple[Scan, int]]:
        """With two classes, one for each side that was searched, and its sign."""
        scans = (self.scan, self.scan_down)[: len(self.local.sides)]
        return [(scan, sign) for scan, sign in zip(scans, SIGNS, strict=False) if scan]

    def _uses_positions(self) -> bool:
        used = compress(self._experts(), (self.weights.abs() + self.shares).tolist())
        return len(self.lesion.windows) > 1 or any(expert.needs_positions for expert in used)

    def _experts(self) -> list[Expert]:
        return list_experts(self.local.experts(), [scan.window for scan, _ in self._scans()])

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        """Weights of format 2 have a sharpness in each shape, and lack the later buffers."""
        if state.pop(f"{prefix}typical", None) is not None:
            later = {
                "turn": torch.eye(self.task.outputs, dtype=torch.float64),
                "claims": torch.tensor(
                    [Claim.SIGNAL] if state[f"{prefix}evidence"] >= FOUND else []
                ),
                "local.flips": torch.ones(()),
                "local.grain": torch.tensor(1),
            }
            for name, value in (self.state_dict() | later).items():
                state.setdefault(prefix + name, value)
            state[f"{prefix}local.shapes"] = state[f"{prefix}local.shapes"][:, [0, 1, 3]].long()
        super()._load_from_state_dict(state, prefix, *more)
