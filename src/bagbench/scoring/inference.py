"""Runs trained models on bags."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bagbench.bags.batch import Batch, LoadedBags, in_order
from bagbench.bags.frame import Frame
from bagbench.bags.store import Bags, read_bags
from bagbench.bags.stream import read_ahead
from bagbench.config.registry import entry
from bagbench.io.progress import Progress
from bagbench.models.interface import Output, run
from bagbench.scoring.maps import SCORE, SlideMaps
from bagbench.training.faults import not_finite
from bagbench.training.fold_bags import SlideBags
from bagbench.training.weights import Weights

Array = NDArray[Any]


@torch.no_grad()
def infer(
    models: Sequence[nn.Module], batches: Iterable[Batch]
) -> Iterator[tuple[Array, dict[str, Array]]]:
    """For each batch, outputs with the models as their last axis, and each (T,) map's mean."""
    for batch in batches:
        outputs = [run(model, batch) for model in models]
        maps = {
            name: torch.cat([_maps(output)[name] for output in outputs], 1).mean(1).cpu().numpy()
            for name in _maps(outputs[0])
        }
        yield torch.cat([output.logits for output in outputs], -1).double().cpu().numpy(), maps


def infer_bags(
    model: nn.Module, bags: Bags, device: torch.device
) -> tuple[Array, dict[str, Array]]:
    """One model's (B,) outputs for bags in memory, and its (T,) maps."""
    batches = in_order(LoadedBags.of(bags, device))
    outputs, maps = zip(*infer([model.to(device).eval()], batches), strict=True)
    whole = {name: np.concatenate([part[name] for part in maps]) for name in maps[0]}
    return np.concatenate(outputs)[:, 0], whole


def infer_slides(
    members: Sequence[Weights],
    slides: SlideBags,
    device: torch.device,
    columns: Sequence[int] | None = None,
) -> tuple[Array, dict[str, SlideMaps]]:
    """Each bag's outputs and each slide's maps. `columns` reorders the features."""
    spec, bags = members[0].spec, slides.stream(device, labelled=False)
    models = [weights.model().to(device) for weights in members]
    batches = read_ahead(bags, [[index] for index in range(len(bags.sizes))])
    if columns is not None:
        batches = (replace(batch, features=batch.features[:, columns]) for batch in batches)
    outputs, maps, progress = [], {}, Progress(len(bags.sizes), "bag")
    for ids, (output, values) in zip(slides.members, infer(models, batches), strict=True):
        for name, numbers in {"logit": output, **values}.items():
            if not np.isfinite(numbers).all():
                raise not_finite(spec, f"values as the {name} of {slides.path(ids[0])}")
        outputs.append(output)
        start = 0
        for slide in ids:
            stored = read_bags(slides.path(slide), features=False)
            rows = slice(start, start := start + len(stored.features))
            own = {name: numbers[rows] for name, numbers in values.items()}
            absolute = entry(spec.name).absolute_scores
            maps[slide] = SlideMaps(
                own, absolute, stored.positions, stored.step, Frame.of(stored.settings)
            )
        progress.advance()
    votes = np.concatenate(outputs)
    natural = [
        weights.task.in_label_units(votes[..., index]) for index, weights in enumerate(members)
    ]
    return np.stack(natural, axis=-1), maps


def _maps(output: Output) -> Mapping[str, Tensor]:
    return output.maps if output.scores is None else {SCORE: output.scores, **output.maps}
