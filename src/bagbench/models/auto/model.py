"""The model: a weighted sum of the experts' outputs, and of their evidence for each instance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.bags.store import labels_of
from bagbench.io.errors import InputError
from bagbench.models.auto import lesions, whole
from bagbench.models.auto.blend import FOUND, blend
from bagbench.models.auto.experts import SIGNS, Expert, describe, list_experts, priors
from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.local import Local
from bagbench.models.auto.order import canonical_labels
from bagbench.models.auto.training_set import Scaler, TrainingSet
from bagbench.models.findings import squashed
from bagbench.models.interface import Output, SelfFitting
from bagbench.models.per_class import by_class
from bagbench.models.scan.model import Scan
from bagbench.tasks import Task


class Auto(Fitted, SelfFitting):
    weights: Tensor  # (E,) of the experts in the order of `list_experts`
    bias: Tensor  # (O,)
    turn: Tensor  # (O, O) undoes `canonical_labels`: from the experts' outputs to the task's
    shares: Tensor  # (E,)
    evidence: Tensor  # () the log Bayes factor of some signal against none
    holders: Tensor  # (2,) whether bags with low labels hold a lesion, and with high; or empty
    typical: Tensor  # () the median training bag's size
    resemblance: Tensor  # () neighbours' correlation, scaled by how compact the lesions are

    def __init__(self, width: int, task: Task) -> None:
        super().__init__()
        self.task, self.scaler, self.whole, self.local = task, Scaler(), whole.Whole(), Local()
        self.scan, self.scan_down = (Scan(width) if task.has_negatives else None for _ in SIGNS)
        self.turn = torch.eye(task.outputs, dtype=torch.float64)

    @torch.no_grad()
    def fit(self, train: BagSource, val: BagSource) -> None:
        """The validation bags are never read, so that they can rank this model against others."""
        labels, self.turn = canonical_labels(labels_of(train), self.task)
        task = self.task.fitted(labels)
        data = TrainingSet(train, labels, task, self.scaler)
        self.typical = torch.tensor(np.median(train.sizes))
        held, fits = [self.whole.fit(data)], self.local.fit(data)
        held.append(torch.cat([self.local(*pair) for pair in self._held_out(data, fits)]))
        for scan, sign in self._scans():
            holding = labels if sign > 0 else 1 - labels
            held.append(sign * scan.fit_one_feature(train, holding)[:, None, None])
        outputs = torch.cat(held, 1).double()
        outputs[~data.tested] = outputs[data.tested].mean(0).nan_to_num()
        chances, families = priors(self._experts())
        found = blend(data.objective, outputs.transpose(0, 1), chances, families, len(whole.NAMES))
        zero, one = task.in_label_units(np.array([0.0, 1.0])).tolist()
        self.weights, self.bias = (one - zero) * found.weights, zero + (one - zero) * found.bias
        self.shares, self.evidence = found.shares, torch.tensor(found.evidence)
        self.local.forget_unused(self._by_part(self.shares)[1])
        self._fit_map(data, fits)
        self.to(train.device)

    def forward(self, batch: Batch) -> Output:
        if batch.positions is None and self._uses_positions():
            raise InputError(
                "this fit of auto looks at neighbours, and these bags have no positions. Give them "
                "some, or fit it to bags without."
            )
        standard = replace(batch, features=self.scaler(batch.features))
        values, to_task = self.local.project(standard), self.turn.cpu()
        scanned = [sign * scan(batch).logits.cpu()[:, None, None] for scan, sign in self._scans()]
        outputs = torch.cat([self.whole(standard), self.local(standard, values), *scanned], 1)
        logits = (self.weights.cpu() @ outputs.double() + self.bias.cpu()) @ to_task  # (B, O)
        oriented = values * self.local.flips.cpu()
        towards = self._deviations(batch, standard, oriented, self.shares.cpu())[0] @ to_task
        towards = lesions.smoothed(batch, towards, float(self.resemblance))
        low, high = self.holders.tolist() or (False, False)
        if low:
            towards = towards.abs() if high else -towards
        # The logits stay double, for labels whose differences are small beside their size.
        logits, scores = batch.to_device(logits.squeeze(1)), squashed(towards).squeeze(1)
        return by_class(batch, logits, scores.to(batch.features), self.task)

    def finding(self) -> str:
        if self.evidence >= FOUND:
            experts, shares = self._experts(), self.shares.tolist()
            if not len(self.holders):
                return describe(experts, shares)
            return f"{describe(experts, shares, diffuse=not self.holders.any())} {self._where()}"
        nothing = "Found nothing that chance would not explain"
        if self.weights.any():
            return f"{nothing}. The answers follow a faint hint, and may be noise."
        return f"{nothing}, so all bags get one answer, and the instance scores mean nothing."

    def _where(self) -> str:
        ends = ["a low answer", "a high answer"]
        if self.task.has_classes:
            ends = [f"the class '{name}'" for name in self.task.names]
        holding = [end for end, holds in zip(ends, self.holders.tolist(), strict=True) if holds]
        if len(holding) == 2:
            return "Either way, bags hold instances of their own, and both kinds score high."
        if holding:
            return f"It lies in bags with {holding[0]}."
        return f"Instances that score high speak for {ends[1]}."

    def _held_out(self, data: TrainingSet, fits: Tensor) -> Iterator[tuple[Batch, Tensor]]:
        """Each batch, projected on directions that were fitted without its bags' folds."""
        for rows, batch in data.batches():
            yield batch, self.local.project(batch, fits, data.folds[rows].tolist())

    def _fit_map(self, data: TrainingSet, fits: Tensor) -> None:
        """Decide whether high or low scores mark the lesion, and how much to smooth them."""
        fits = self.local.orient(data, fits)
        self.resemblance = torch.tensor(data.resemblance)
        if self.task.outputs > 1 and not data.resemblance:
            return
        signs, measured = torch.tensor([expert.sign for expert in self._experts()]), []
        shares = [self.shares * (signs == sign) for sign in (-1, 0, 1)]
        for raw, own in zip(in_order(data.bags), self._held_out(data, fits), strict=True):
            maps = [self._deviations(raw, *own, each) for each in shares]
            measured.append(lesions.tails(raw, *maps))
        down, _, up = (float(each.sum()) for each in shares)
        tails = lesions.Tails(torch.cat(measured), data.objective.residuals, down, up)
        self.resemblance *= tails.compactness()
        if self.task.outputs == 1:
            self.holders = tails.holders() if self.turn > 0 else tails.holders().flip(0)

    def _deviations(self, batch: Batch, standard: Batch, values: Tensor, shares: Tensor) -> Tensor:
        """(2, T, O) how far each instance stands out towards each output: pooled, and alone."""
        of_whole, of_local, of_scans = self._by_part(shares)
        total = self.local.evidence(standard, values, of_local)
        if of_whole.any():
            total += self.whole.evidence(standard, of_whole)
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
        experts = zip(self._experts(), self.weights.tolist(), strict=True)
        return any(weight and expert.needs_positions for expert, weight in experts)

    def _experts(self) -> list[Expert]:
        windows = [scan.window for scan, _ in self._scans()]
        return list_experts(self.local.experts(), windows, float(self.typical))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        """Weights of format 2 lack these buffers, whose initial values have no effect."""
        if f"{prefix}turn" not in state:
            for name, value in self.state_dict().items():
                if name.startswith(("turn", "holders", "local.flips", "scan_down.")):
                    state[prefix + name] = value
        super()._load_from_state_dict(state, prefix, *more)
