"""Settings of the bags that are composed from labelled patches."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bagbench.config.section import Count, Section, Seed


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value, value]


class Compose(Section):
    """How bags are composed from a pool of labelled patches."""

    train: Count = Field(400, ge=2, le=99_999, description="Training bags; half are positive.")
    val: Count = Field(100, ge=2, le=99_999, description="Validation bags.")
    test: Count = Field(1000, ge=2, le=99_999, description="Test bags.")
    side: Count = Field(8, le=256, description="A bag is a square of so many patches a side.")
    lesion: Annotated[tuple[Count, Count], BeforeValidator(_as_range)] = Field(
        (1, 3), description="Shortest and longest side of the tumour block, or its one side."
    )
    seed: Seed = Field(0, description="Draws the bags.")
    shared: Literal["refuse", "drop"] = Field(
        "refuse", description="For a patch in two parts of the pool: stop, or keep the later."
    )
    shuffle_labels: bool = Field(
        False, description="A control: shuffle the training and validation bags' labels."
    )

    @model_validator(mode="after")
    def _check_lesion(self) -> Self:
        if not self.lesion[0] <= self.lesion[1] <= self.side:
            raise ValueError(
                f"lesion = {list(self.lesion)} should rise, and stay within side = {self.side}. "
                "Write it as in [1, 3]"
            )
        return self
