"""Standardising as part of a model, so that trained weights always take raw features."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from bagbench.bags.batch import BagSource, Batch, in_order

_MEAN, _SCALE, _CLIP = "input_mean", "input_scale", "input_clip"


def standardise_on(model: nn.Module, bags: BagSource, clip: float | None = None) -> None:
    """Make `model` centre and scale each feature by its moments over the instances of `bags`.

    Without a `clip`, a feature that hardly varies in these bags can become huge in other bags.
    """
    mean = torch.zeros(bags.width, dtype=torch.float64, device=bags.device)
    squares, count = torch.zeros_like(mean), 0
    for batch in in_order(bags):  # Chan's update, which survives a large offset
        variance, centre = torch.var_mean(batch.features, dim=0, correction=0)
        size, shift = len(batch.features), centre - mean
        squares += size * variance + shift.square() * (count * size / (count + size))
        count += size
        mean += shift * (size / count)
    scale = (squares / count).sqrt()
    scale[scale <= 1e-6 * mean.abs()] = 1  # a constant feature
    state = {_MEAN: mean.float()[None], _SCALE: scale.float()[None]}
    if clip:
        state[_CLIP] = torch.full_like(state[_MEAN], clip)
    standardise_like(model, state)


def standardise_like(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Make `model` standardise its input, if the model whose weights are `state` did."""
    if _MEAN in state:
        for name in (name for name in (_MEAN, _SCALE, _CLIP) if name in state):
            model.register_buffer(name, state[name].clone())
        model.register_forward_pre_hook(_standardised)


def _standardised(model: nn.Module, inputs: tuple[Batch]) -> Batch:
    (batch,) = inputs
    features = (batch.features - model.get_buffer(_MEAN)).div_(model.get_buffer(_SCALE))
    if (clip := getattr(model, _CLIP, None)) is not None:
        features.clamp_(-clip, clip)
    return replace(batch, features=features)
