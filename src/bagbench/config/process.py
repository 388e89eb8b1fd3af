"""The Shifted Mean process, with the departures that make it harder."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from bagbench.config.section import Count, NonNegative, Real, Seed
from bagbench.config.synthetic import ShiftedMean


class Process(ShiftedMean):
    """With none of the departures, this is the paper's process."""

    layout: Literal["sequence", "grid"] = Field(
        "sequence",
        description="With `grid`, each side of a bag is `s_low` to `s_high` and the block R × R.",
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

    @model_validator(mode="after")
    def _check_kinds(self) -> Self:
        if self.direction == "axes" and self.kinds * self.k > self.m:
            raise ValueError(
                f"kinds = {self.kinds} with k = {self.k} features each need {self.kinds * self.k} "
                f"features, and m = {self.m}. Raise m, lower kinds or k, or set `direction: dense`"
            )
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
        if self.offset > 1e3 * self.sigma:
            raise ValueError(
                f"offset = {self.offset:g} is too large for float32 to hold noise of sigma = "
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
