"""Appendix B of Harvey et al.: the same models, with weights set from the true process."""

import math

import torch
from torch import nn

from bagbench.config.synthetic import ShiftedMean
from bagbench.models.abmil import ABMIL, ConvABMIL
from bagbench.models.max import MaxMIL
from bagbench.models.mean import MeanMIL
from bagbench.models.transmil import KERNELS, TransMIL

_SMALL = 0.01  # keeps tanh, and TransMIL's query, in their linear range
_FAR = 100.0  # puts TransMIL's class token where it pays itself no attention


@torch.no_grad()
def handcrafted_models(data: ShiftedMean, delta: float) -> dict[str, nn.Module]:
    """The models by name, for μ = 0 and σ = 1. TransMIL is left out if R exceeds its kernels."""
    midpoint = delta / 2
    abmil = ABMIL(data.m, 1, "pred", hidden=1)
    conv = ConvABMIL(data.m, 1, hidden=1, kernel=data.r | 1)
    pooling = {
        "max_pred": MaxMIL(data.m, 1, "pred"),
        "mean_pred": MeanMIL(data.m, 1),
        "abmil_pred": abmil,
        "abmil_conv_pred": conv,
    }
    for model in pooling.values():
        _zero(model)
        model.get_parameter("classifier.weight")[..., : data.k] = 1
        model.get_parameter("classifier.bias").fill_(-data.k * midpoint)
    for attention in (abmil.attention, conv.attention):
        attention.hidden.weight.fill_(_SMALL)
        attention.out.weight.fill_(1 / _SMALL)
    conv.conv.weight[..., : data.r] = 1

    models: dict[str, nn.Module] = dict(pooling)
    if data.r <= max(KERNELS):
        models["transmil"] = _transmil(data, midpoint)
    return models


def _transmil(data: ShiftedMean, midpoint: float) -> TransMIL:
    """The convolution sums feature 0 over R instances, and the class token attends to the sums."""
    model = TransMIL(data.m, 1, heads=math.gcd(8, data.m))
    _zero(model)
    model.token[0, 0] = -_FAR

    centre = max(KERNELS) // 2
    first = centre - data.r // 2
    widest = f"convs.{len(KERNELS) - 1}"
    kernel = model.get_parameter(f"{widest}.weight")[0, 0, 0]
    kernel[first : first + data.r] = 1
    kernel[centre] = 0  # the identity supplies it
    model.get_parameter(f"{widest}.bias")[0, 0] = -data.r * midpoint

    identity = torch.eye(data.m)
    model.last.norm.weight[0, 0] = 1
    model.last.qkv_weight[0] = torch.cat([-_SMALL * data.m**0.5 * identity, identity, identity])
    model.last.out.weight[0] = identity
    model.last.out.bias[0, 0] = _FAR
    model.classifier.weight.fill_(1)
    return model


def _zero(model: nn.Module) -> None:
    for parameter in model.parameters():
        parameter.zero_()
