"""Every model by name, with its options. Planning reads this, so it imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from bagbench.config.section import Count, Section
from bagbench.errors import InputError, suggest

if TYPE_CHECKING:
    from torch import nn


def _odd(value: int) -> int:
    if value % 2 == 0:
        raise ValueError(f"must be odd, so that the window has a centre, not {value}")
    return value


class AttentionOptions(Section):
    hidden: Count = Field(128, description="Width of the attention's hidden layer.")


class ConvOptions(AttentionOptions):
    kernel: Annotated[Count, AfterValidator(_odd)] = Field(
        3, description="Width of the convolution over instance logits."
    )


class SmoothOptions(AttentionOptions):
    iterations: Count = Field(10, description="Steps of the smoothing iteration.")
    average: Literal["unsmoothed", "smoothed"] = Field(
        "unsmoothed", description="What the attention averages: f, or the smoothed g."
    )


class TransMILOptions(Section):
    heads: Count = Field(8, description="Attention heads; they must divide the feature width.")


@dataclass(frozen=True)
class Entry:
    label: str  # its name in figures and tables
    module: str  # within bagbench.models
    cls: str
    options: type[Section] = Section
    fixed: Mapping[str, Any] = field(default_factory=dict)  # arguments that the name implies
    stacks: bool = False  # whether the class is a Stack
    needs_positions: bool = False


_PRED, _EMB = {"level": "pred"}, {"level": "emb"}

MODELS: dict[str, Entry] = {
    "max_pred": Entry("Max (pred)", "max", "MaxMIL", fixed=_PRED, stacks=True),
    "mean_pred": Entry("Mean (pred)", "mean", "MeanMIL", stacks=True),
    "abmil_pred": Entry("ABMIL (pred)", "abmil", "ABMIL", AttentionOptions, _PRED, stacks=True),
    "smap_pred": Entry(
        "smAP (pred)", "smap", "SmAP", SmoothOptions, _PRED, stacks=True, needs_positions=True
    ),
    "abmil_conv_pred": Entry("ABMIL + conv (pred)", "abmil", "ConvABMIL", ConvOptions, stacks=True),
    "max_emb": Entry("Max (emb)", "max", "MaxMIL", fixed=_EMB, stacks=True),
    "mean_emb": Entry("Mean (emb)", "mean", "MeanMIL", stacks=True),
    "abmil_emb": Entry("ABMIL (emb)", "abmil", "ABMIL", AttentionOptions, _EMB, stacks=True),
    "smap_emb": Entry(
        "smAP (emb)", "smap", "SmAP", SmoothOptions, _EMB, stacks=True, needs_positions=True
    ),
    "transmil": Entry("TransMIL", "transmil", "TransMIL", TransMILOptions, stacks=True),
}


def entry(name: str) -> Entry:
    if name not in MODELS:
        raise InputError(f"there is no model '{name}'. {suggest(name, MODELS)}")
    return MODELS[name]


def module_of(name: str) -> str:
    """The module whose code decides a model's results."""
    return f"bagbench.models.{entry(name).module}"


def label_of(name: str) -> str:
    return "Bayes estimator" if name == "bayes" else MODELS[name].label if name in MODELS else name


@dataclass(frozen=True)
class ModelSpec:
    """A model's name and options: all that it takes to build it again."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def resolved(self) -> "ModelSpec":
        """The same model with every option checked and spelled out."""
        options = entry(self.name).options.model_validate(self.options)
        return ModelSpec(self.name, options.model_dump(mode="json"))

    def build(self, width: int, cells: int = 1) -> "nn.Module":
        """A new model for `width` features, initialised from torch's global generator."""
        model = entry(self.name)
        if cells > 1 and not model.stacks:
            raise ValueError(f"{self.name} holds one cell, not {cells}")
        cls = getattr(import_module(module_of(self.name)), model.cls)
        shape = (width, cells) if model.stacks else (width,)
        built: nn.Module = cls(*shape, **model.fixed, **self.resolved().options)
        return built
