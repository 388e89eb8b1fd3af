"""Bags that stay on disk, for cohorts whose features exceed memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, Indices, grid_positions
from bagbench.bags.store import read_bags, read_header
from bagbench.io.ahead import map_ahead
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.heap import limit_growth

_APART = 32  # empty columns between the slides of a bag: twice any model's widest window


class _Bag(NamedTuple):
    features: Tensor
    positions: Tensor | None
    depths: Tensor | None


class StreamedBags:
    """A `BagSource` that reads a bag when it is asked for. A bag is one file, or several pooled.

    Those that it is told to `keep` are read only once. A fixed set beats keeping the latest, since
    a random order gives a recent bag no better chance of coming again.
    """

    def __init__(
        self,
        paths: Sequence[StrPath | Sequence[StrPath]],
        labels: ArrayLike | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.paths = [[bag] if isinstance(bag, str | PathLike) else bag for bag in paths]
        headers = {path: read_header(path) for bag in self.paths for path in bag}
        self.width = next(iter(headers.values())).width
        for path, header in headers.items():
            if not header.instances or header.width != self.width:
                raise InputError(
                    f"{path}: has {header.instances} patches of {header.width} features, where "
                    f"at least one of {self.width} is needed. Leave the slide out, or "
                    "encode it like the others."
                )
        self._slide_sizes = [[headers[path].instances for path in bag] for bag in self.paths]
        self.sizes = np.array(list(map(sum, self._slide_sizes)), dtype=np.int64)
        self.labels: NDArray[Any] | None = None if labels is None else np.asarray(labels)
        self.instance_labels: NDArray[np.int8] | None = None
        self.groups: NDArray[Any] | None = None
        self.device = torch.device(device)
        self._cache: dict[int, _Bag] = {}

    def batch(self, indices: Indices) -> Batch:
        limit_growth()
        features, positions, depths = _joined([self._bag(int(index)) for index in indices])
        slides = [size for index in indices for size in self._slide_sizes[index]]
        pooled = torch.tensor(slides) if len(slides) > len(indices) else None
        sizes = torch.from_numpy(self.sizes[indices])
        return Batch(features, sizes, positions, slide_sizes=pooled, depths=depths)

    def keep(self, place: Callable[[Tensor], Tensor | None]) -> list[Tensor]:
        """Keep each bag's features where `place` puts them, until it is full. Returns them."""
        indices = range(len(self.sizes))
        with closing(map_ahead(self._read_compact, indices, torch.get_num_threads())) as bags:
            for index, bag in enumerate(bags):
                if (placed := place(bag.features)) is None:
                    break
                self._cache[index] = bag._replace(features=placed)
        return [bag.features for bag in self._cache.values()]

    @property
    def in_memory(self) -> bool:
        return len(self._cache) == len(self.sizes)

    def _bag(self, index: int) -> _Bag:
        """On the device. A model that writes to its input never reaches a bag that is kept."""
        is_kept = index in self._cache
        bag = self._cache[index] if is_kept else self._read(index)
        moved = bag.features.to(self.device, non_blocking=True).float()
        return bag._replace(features=moved.clone() if is_kept and moved is bag.features else moved)

    def _read_compact(self, index: int) -> _Bag:
        """For a GPU, in float16 if that changes no bit. A CPU would be slow to convert it back."""
        bag = self._read(index)
        if self.device.type == "cuda":
            halves = bag.features.half()
            if torch.equal(halves.float().view(torch.int32), bag.features.view(torch.int32)):
                return bag._replace(features=halves)
        return bag

    def _read(self, index: int) -> _Bag:
        slides, left = [], 0
        for stored in map(read_bags, self.paths[index]):
            if (positions := grid_positions(stored)) is not None:
                positions[:, 0] += left
                left = int(positions[:, 0].max()) + 1 + _APART
            depths = None
            if stored.positions is not None and (count := stored.settings.get("scan_slices")):
                depths = (torch.tensor(stored.positions[:, 0]) + 0.5) / count
            slides.append(_Bag(torch.from_numpy(stored.features), positions, depths))
        return _joined(slides)


def _joined(bags: Sequence[_Bag]) -> _Bag:
    features, *rest = zip(*bags, strict=True)
    positions, depths = (None if any(v is None for v in own) else torch.cat(own) for own in rest)
    return _Bag(features[0] if len(bags) == 1 else torch.cat(features), positions, depths)


def read_ahead(source: BagSource, batches: Iterable[Indices]) -> Iterator[Batch]:
    """The batches in turn. While one is in use, each of torch's threads reads a later one."""
    if not isinstance(source, StreamedBags) or source.in_memory:
        return map(source.batch, batches)
    return map_ahead(source.batch, batches, torch.get_num_threads())
