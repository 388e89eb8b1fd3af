"""The Shifted Mean process, with the departures that make it harder."""

from typing import Literal, Self

from pydantic import Field

from bagbench.config.section import Real, Seed
from bagbench.config.synthetic import ShiftedMean


class Process(ShiftedMean):
    """The departures combine freely, and with none of them this is the paper's process."""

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

    @classmethod
    def of(cls, data: ShiftedMean) -> Self:
        return cls(**data.model_dump(include=set(Process.model_fields)))

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of the shifted block."""
        return (self.r if self.layout == "grid" else 1, self.r)
