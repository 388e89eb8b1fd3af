"""The Shifted Mean process, with the departures that make it harder."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from bagbench.config.section import Count, NonNegative, Real, Seed
from bagbench.config.synthetic import ShiftedMean

# CAMELYON16's quantiles of tissue, in patches of 256 px at level 0. We chose the ends.
SLIDE_PATCHES = {0: 1000, 0.1: 2900, 0.5: 18_000, 0.9: 39_000, 1: 75_000}
_SLIDE_DEFAULTS = {"m": 32, "direction": "dense", "offset": 0.5}


def _unused(layout: object) -> set[str]:
    """The settings that a layout refuses. They are no part of what keys its bags."""
    if layout == "slide":
        return {"r", "s_low", "s_high", "dof", "lesion", "kinds", "rule"}
    return {"scale", "min_patches", "tissues", "tissue_sd"}


class Process(ShiftedMean):
    """With none of the departures, this is the paper's process."""

    layout: Literal["sequence", "grid", "slide"] = Field(
        "sequence",
        description="With `grid`, each side of a bag is `s_low` to `s_high` and the block R × R. "
        "A `slide` has CAMELYON16's tissue and lesions, and by default `m: 32`, `direction: dense` "
        "and `offset: 0.5`.",
    )
    direction: Literal["axes", "dense"] = Field(
        "axes", description="With `dense`, the shift keeps its length Δ√K and takes every feature."
    )
    direction_seed: Seed = Field(0, description="Draws the dense direction, which all bags share.")
    correlation: Real = Field(
        0.0,
        gt=-1,
        lt=1,
        description="Features i and j have this correlation, to the power |i − j|.",
    )
    dof: Real | None = Field(
        None, gt=2, description="Degrees of freedom of Student's t noise; null is Gaussian noise."
    )
    lesion: Literal["block", "scattered", "diffuse"] = Field(
        "block",
        description="With `scattered`, the block's instances lie anywhere in the bag. With "
        "`diffuse`, every instance is shifted.",
    )
    kinds: Count = Field(1, le=32, description="Kinds of lesion, each with its own direction.")
    rule: Literal["presence", "co_occurrence"] = Field(
        "presence",
        description="With `co_occurrence`, every bag holds two lesions, and is positive if their "
        "kinds differ.",
    )
    offset: NonNegative = Field(
        0.0, description="Standard deviation of a Gaussian offset that a bag's instances share."
    )
    scale: Real = Field(
        1.0, gt=0, le=4, description="Multiplies the patches of tissue and of tumour on a `slide`."
    )
    min_patches: Count = Field(10, ge=10, description="A smaller `slide` is grown to this size.")
    tissues: Count = Field(5, le=32, description="Kinds of normal tissue on a `slide`.")
    tissue_sd: NonNegative = Field(
        1.0, description="Standard deviation of those kinds' means, in every feature."
    )

    @model_validator(mode="before")
    @classmethod
    def _check_layout(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        layout = data.get("layout", "sequence")
        if given := ", ".join(sorted(data.keys() & _unused(layout))):
            fix = "change the layout" if layout == "slide" else "set `layout: slide`"
            raise ValueError(f"`layout: {layout}` has no use for {given}. Remove that, or {fix}")
        return _SLIDE_DEFAULTS | data if layout == "slide" else data

    @model_serializer(mode="wrap")
    def _dump(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key not in _unused(self.layout)}

    @model_validator(mode="after")
    def _check_kinds(self) -> Self:
        if self.direction == "axes" and self.kinds * self.k > self.m:
            raise ValueError(
                f"kinds = {self.kinds} with k = {self.k} features each need {self.kinds * self.k} "
                f"features, and m = {self.m}. Raise m, lower kinds or k, or set `direction: dense`"
            )
        if self.layout == "slide" and self.m == 1 and self.tissues > 1:
            raise ValueError("m = 1 leaves no feature for the kinds of tissue. Raise m")
        return self

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.rule == "presence":
            return self
        if self.kinds < 2:
            raise ValueError(
                "with co_occurrence a positive bag holds two kinds of lesion, and there is only "
                "one. Set `kinds: 2` or more"
            )
        if self.lesion == "diffuse":
            raise ValueError(
                "a diffuse lesion fills its bag, which leaves no room for the second that "
                "co_occurrence needs. Set `lesion` to block or scattered, or remove `rule`"
            )
        loose = self.lesion == "scattered" and self.layout == "grid"
        needed = math.ceil(self.r * 2**0.5) if loose else 2 * self.r
        if self.s_low < needed:
            raise ValueError(
                f"the two lesions of co_occurrence, with r = {self.r}, do not fit in the smallest "
                f"bag. Raise s_low from {self.s_low} to {needed}, or lower r"
            )
        return self

    @model_validator(mode="after")
    def _check_offset(self) -> Self:
        if self.offset and self.dof is not None:
            raise ValueError(
                "an offset under Student's t noise has no exact Bayes estimator. Remove `offset` "
                "or `dof`"
            )
        for name in sorted({"offset", "tissue_sd"} - _unused(self.layout)):
            if (value := getattr(self, name)) > 1e3 * self.sigma:
                raise ValueError(
                    f"{name} = {value:g} is too large for float32 to hold noise of sigma = "
                    f"{self.sigma:g}. Keep it within 1,000 sigma"
                )
        return self

    @classmethod
    def of(cls, data: ShiftedMean) -> Self:
        return cls(**data.model_dump(include=set(Process.model_fields)))

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of the shifted block."""
        return (self.r if self.layout == "grid" else 1, self.r)
