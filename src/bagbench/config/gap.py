"""Settings of the gap benchmark: the synthetic study, repeated over several generators."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from bagbench.config.models import ModelName
from bagbench.config.process import Process
from bagbench.config.section import (
    Count,
    Distinct,
    FolderName,
    Integer,
    NonNegative,
    Positive,
    Section,
    Study,
)
from bagbench.config.synthetic import (
    Comparison,
    DeltaSweep,
    Grid,
    Handcrafted,
    Override,
    Sgd,
    Shift,
    SizeSweep,
    Synthetic,
    TrainingSize,
)

ASSUMPTION_TESTS = {
    "standard": "Standard",
    "multi_concept": "Multi-concept",
    "false_frequency": "False frequency",
}
ASSUMPTION_WIDTH = 16  # features of an instance in those tests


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
    n_test: Integer | None = Field(
        None, ge=2, le=1_000_000, description="Replaces `gap.n_test` for this generator."
    )
    overrides: list[Override] = Field([], description="Follow `gap.overrides` for this generator.")


class SmallGrid(Grid):
    lr: Distinct[Positive] = Field([1e-1, 1e-2], min_length=1, description="Learning rates.")
    penalty: Distinct[NonNegative] = Field([0.0], min_length=1, description="Penalty strengths λ.")


class ShortSgd(Sgd):
    epochs: Count = Field(20, description="Passes over the training set.")


class Assumptions(Study):
    """Raff and Holt's tests. Their bags are small and easy, so they have a budget of their own."""

    optimiser: ShortSgd = ShortSgd()
    models: Distinct[ModelName] | None = Field(
        None, min_length=1, description="Replaces `gap.models` for these tests."
    )
    n: TrainingSize = Field(1000, description="Training bags of each test.")
    n_test: Integer = Field(1000, ge=2, le=1_000_000, description="Test bags of each test.")
    grid: SmallGrid = SmallGrid()
    overrides: list[Override] = Field(
        [],
        description="For named models. Of `gap.overrides`, only options and their grids apply.",
    )

    @field_validator("overrides")
    @classmethod
    def _check_overrides(cls, overrides: list[Override]) -> list[Override]:
        if any(override.n or override.at for override in overrides):
            raise ValueError("these tests have one size. Remove `n` and `at` from the override")
        return overrides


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
    assumptions: Assumptions | None = Field(
        None, description="The tests of the MIL assumption; off if left out, and on with `{}`."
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
        self.check_points({(n, g.delta) for g in self.generators for n in g.n or self.n})
        for generator in self.generators:
            study = self.study(generator)
            models, points = study.models, study.points()
            study.check_models(models, generator.data.m)
            self.model_copy(update={"overrides": generator.overrides}).check_points(points)
            if not any(study.trains_at(model, point) for model in models for point in points):
                raise ValueError(
                    f"the overrides' `n` leave generator '{generator.name}' nothing to train. Add "
                    "one of its sizes to them, or remove it"
                )
        return self

    @model_validator(mode="after")
    def _check_assumptions(self) -> Self:
        if not self.assumptions:
            return self
        if any(generator.name.casefold() == "assumptions" for generator in self.generators):
            raise ValueError("`assumptions` writes to gap/assumptions/. Rename that generator")
        study = self.comparison(self.assumptions)
        study.check_models(
            study.models, ASSUMPTION_WIDTH, "the {} features of the assumption tests"
        )
        return self

    def comparison(self, tests: Assumptions) -> Comparison:
        """The benchmark's seeds and models, with their options, under the tests' own budget."""
        options = [
            Override(models=o.models, options=o.options, grid=o.searched) for o in self.overrides
        ]
        shared = {name: value for name, value in tests if name in Comparison.model_fields}
        shared["models"] = tests.models or self.models
        shared["overrides"] = [*options, *tests.overrides]
        return Comparison.model_construct(**shared, seeds=self.seeds)

    def study(self, generator: Generator) -> Synthetic:
        """One generator as a synthetic study that has only a size sweep."""
        shared = {name: getattr(self, name) for name in Comparison.model_fields}
        shared["models"] = generator.models or self.models
        shared["n_test"] = generator.n_test or self.n_test
        shared["overrides"] = [*self.overrides, *generator.overrides]
        return Synthetic.model_construct(  # an override may list another generator's size
            **shared,
            data=generator.data,
            size_sweep=SizeSweep(n=generator.n or self.n, delta=generator.delta),
            delta_sweep=DeltaSweep(delta=[]),
            handcrafted=Handcrafted(r=[]),
        )
