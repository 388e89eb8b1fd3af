"""Bags as a model's input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bagbench.bags.frame import Frame
from bagbench.bags.store import Bags
from bagbench.io.heap import limit_growth

Indices = Sequence[int] | NDArray[np.int64]

UNKNOWN = -1  # among instance labels


@dataclass(frozen=True)
class Batch:
    """B bags of T instances in all, end to end and without padding.

    `sizes`, `positions` and `depths` stay on the CPU, so that reading them never waits for a GPU.
    """

    features: Tensor  # (T, M) float
    sizes: Tensor  # (B,) int64
    positions: Tensor | None = None  # (T, 2) int64: column and row on the bag's grid
    labels: Tensor | None = None  # the task's targets, in training only, for auxiliary losses
    slide_sizes: Tensor | None = None  # int64, if some bag pools the slides of a patient
    labels_on_cpu: Tensor | None = None  # a copy, by which a model can branch without waiting
    depths: Tensor | None = None  # (T,) how far along its scan a slice lies, from 0 to 1

    def __len__(self) -> int:
        return len(self.sizes)

    def with_labels(self, on_cpu: Tensor | None) -> "Batch":
        labels = None if on_cpu is None else self.to_device(on_cpu)
        return replace(self, labels=labels, labels_on_cpu=on_cpu)

    def by_slide(self) -> "Batch":
        """The same instances with a bag for each slide, for work along their order."""
        if self.slide_sizes is None:
            return self
        return Batch(self.features, self.slide_sizes, self.positions)

    @cached_property
    def owner(self) -> Tensor:
        """(T,) the bag of each instance."""
        return self.to_device(torch.repeat_interleave(self.sizes))

    @cached_property
    def mask(self) -> Tensor:
        """(B, L) true where `pad` puts an instance; L is the largest size."""
        return self.to_device(self._mask)

    @cached_property
    def _mask(self) -> Tensor:
        return torch.arange(int(self.sizes.max())) < self.sizes[:, None]

    @cached_property
    def _slots(self) -> Tensor:
        return self.to_device(self._mask.flatten().nonzero().squeeze(1))

    def to_device(self, values: Tensor) -> Tensor:
        """A CPU tensor on the features' device, sent without waiting for a GPU to finish."""
        return values.to(self.features.device, non_blocking=True)

    def split(self, values: Tensor) -> tuple[Tensor, ...]:
        """(T, ...) to one (S, ...) view per bag."""
        return tuple(values.split(self.sizes.tolist()))

    def pad(self, values: Tensor, fill: float = 0.0) -> Tensor:
        """(T, ...) to (B, L, ...)."""
        padded = values.new_full((self._mask.numel(), *values.shape[1:]), fill)
        return padded.index_copy_(0, self._slots, values).view(*self._mask.shape, *values.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        """(B, L, ...) to (T, ...)."""
        return padded.flatten(0, 1).index_select(0, self._slots)

    def neighbours(self, offsets: Sequence[tuple[int, int]]) -> Tensor:
        """(T, len(offsets)) the instance at each (dx, dy) from each instance, or -1 for none.

        The cost follows the instances, not the area that they span. The result is on the CPU.
        """
        if self.positions is None:
            raise ValueError("these bags have no positions")
        shifts = np.asarray(offsets)
        grid = self.positions.numpy()
        grid = grid - grid.min(axis=0)
        columns, rows = grid.max(axis=0) + np.abs(shifts).max() + 1  # a margin: nothing wraps
        owner = np.repeat(np.arange(len(self)), self.sizes.numpy())
        keys = (owner * rows + grid[:, 1]) * columns + grid[:, 0]
        order = np.argsort(keys, kind="stable")
        wanted = keys + (shifts[:, 1] * columns + shifts[:, 0])[:, None]
        found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        return torch.from_numpy(np.where(keys[found] == wanted, found, -1).T)


class BagSource(Protocol):
    """Bags that a training protocol or a prediction draws batches from."""

    @property
    def sizes(self) -> NDArray[np.int64]: ...

    @property
    def labels(self) -> NDArray[Any] | None: ...

    @property
    def instance_labels(self) -> NDArray[np.int8] | None:
        """(T,) for the one model that trains on them, and None for all others."""

    @property
    def groups(self) -> NDArray[Any] | None:
        """(B,) each bag's patient, or whatever else no split may divide, if that is known."""

    @property
    def width(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    def batch(self, indices: Indices) -> Batch:
        """The bags at `indices`, in that order, without labels."""


@dataclass(frozen=True)
class LoadedBags:
    """A `BagSource` whose features are all on one device."""

    features: Tensor
    sizes: NDArray[np.int64]
    positions: Tensor | None
    labels: NDArray[Any] | None
    instance_labels: NDArray[np.int8] | None = None
    groups: NDArray[Any] | None = None

    @classmethod
    def of(
        cls, bags: Bags, device: torch.device | str = "cpu", with_instance_labels: bool = False
    ) -> Self:
        features = torch.from_numpy(bags.features).to(device)
        truth = bags.instance_labels if with_instance_labels else None
        return cls(features, bags.sizes, grid_positions(bags), bags.labels, truth)

    @property
    def width(self) -> int:
        return self.features.shape[1]

    @property
    def device(self) -> torch.device:
        return self.features.device

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes) - self.sizes

    def batch(self, indices: Indices) -> Batch:
        limit_growth()
        sizes, starts = self.sizes[indices], self._starts[indices]
        shifts = starts - (np.cumsum(sizes) - sizes)
        rows = torch.from_numpy(np.repeat(shifts, sizes) + np.arange(sizes.sum()))
        if (shifts == shifts[0]).all():  # consecutive bags need no copy
            features = self.features[starts[0] : starts[0] + len(rows)]
        else:
            features = self.features.index_select(0, rows.to(self.device, non_blocking=True))
        positions = None if self.positions is None else self.positions.index_select(0, rows)
        return Batch(features, torch.from_numpy(sizes), positions)


def grid_positions(bags: Bags) -> Tensor | None:
    """(T, 2) positions in whole grid steps from the corner of their bag."""
    if bags.positions is None:
        return None
    corners = np.repeat(np.minimum.reduceat(bags.positions, bags.starts), bags.sizes, axis=0)
    steps = Frame.of(bags.settings).squared(bags.positions - corners) / (bags.step or 1)
    return torch.from_numpy(np.floor(steps + 0.5).astype(np.int64))


def in_order(source: BagSource, slots: int = 4096) -> Iterator[Batch]:
    """Every bag once, in batches that fill at most `slots` when padded, or hold one bag."""
    first, longest = 0, 0
    for index, size in enumerate(source.sizes.tolist()):
        longest = max(longest, size)
        if index > first and longest * (index + 1 - first) > slots:
            yield source.batch(np.arange(first, index))
            first, longest = index, size
    if len(source.sizes):
        yield source.batch(np.arange(first, len(source.sizes)))
