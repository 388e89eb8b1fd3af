"""Settings of the gap benchmark: the synthetic study, repeated over several generators."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from bagbench.config.models import ModelName
from bagbench.config.process import Process
from bagbench.config.section import Distinct, FolderName, Section
from bagbench.config.synthetic import (
    Comparison,
    DeltaSweep,
    Handcrafted,
    Shift,
    SizeSweep,
    Synthetic,
    TrainingSize,
)


class Generator(Section):
    name: FolderName = Field(description="Its outputs go under `gap/<name>/`.")
    delta: Shift = Field(2.0, description="The shift Δ.")
    data: Process = Process()
    n: Distinct[TrainingSize] | None = Field(
        None, min_length=1, description="Replaces `gap.n` for this generator."
    )
    models: Distinct[ModelName] | None = Field(
        None, min_length=1, description="Replaces `gap.models` for this generator."
    )


class Gap(Comparison):
    models: Distinct[ModelName] = Field(
        ["scan", "max_pred", "abmil_conv_pred", "smap_pred"],
        min_length=1,
        description="The models to train.",
    )
    n: Distinct[TrainingSize] = Field(
        [25, 100, 400, 2000], min_length=1, description="Training set sizes."
    )
    generators: list[Generator] = Field(
        [Generator(name="paper")], min_length=1, description="The processes to draw bags from."
    )

    @field_validator("generators")
    @classmethod
    def _check_names(cls, generators: list[Generator]) -> list[Generator]:
        taken = {"synthetic"}  # on the leaderboard, the synthetic study's own data
        for generator in generators:
            if generator.name.casefold() in taken:
                raise ValueError(f"the name '{generator.name}' is taken. Choose another")
            taken.add(generator.name.casefold())
        return generators

    @model_validator(mode="after")
    def _check_generators(self) -> Self:
        self.check_sizes({n for generator in self.generators for n in generator.n or self.n})
        for generator in self.generators:
            models, sizes = generator.models or self.models, generator.n or self.n
            self.check_width(models, generator.data.m)
            if not any(self.trains_at(model, n) for model in models for n in sizes):
                raise ValueError(
                    f"the overrides' `n` leave generator '{generator.name}' nothing to train. Add "
                    "one of its sizes to them, or remove it"
                )
        return self

    def study(self, generator: Generator) -> Synthetic:
        """One generator's share, as a synthetic study that has a size sweep and nothing else."""
        shared = {name: getattr(self, name) for name in Comparison.model_fields}
        shared["models"] = generator.models or self.models
        return Synthetic.model_construct(  # an override may list another generator's size
            **shared,
            data=generator.data,
            size_sweep=SizeSweep(n=generator.n or self.n, delta=generator.delta),
            delta_sweep=DeltaSweep(delta=[]),
            handcrafted=Handcrafted(r=[]),
        )
