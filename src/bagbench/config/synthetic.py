"""Settings of the synthetic study. The defaults are the experiment of Harvey et al."""

from collections.abc import Collection, Sequence
from itertools import chain, product
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from bagbench.config.models import ModelName, ModelOverride, Training, WithVariants, overridden
from bagbench.config.registry import ModelSpec, entry, model_of
from bagbench.config.section import (
    Count,
    Distinct,
    Integer,
    NonNegative,
    Positive,
    Real,
    Section,
    Seed,
    Steps,
    Study,
)
from bagbench.io.names import Cell

PAPER_MODELS = [
    *("max_pred", "mean_pred", "abmil_pred", "smap_pred"),
    *("max_emb", "mean_emb", "abmil_emb", "smap_emb", "transmil"),
]
Point = tuple[int, float]  # N and Δ
_DELTAS = [step / 2 for step in range(1, 11)]


def _nonzero(delta: float) -> float:
    if not delta:
        raise ValueError("a shift of 0 makes both classes alike. Give one above or below 0")
    return delta


Shift = Annotated[Real, Field(ge=-1e7, le=1e7), AfterValidator(_nonzero)]
TrainingSize = Annotated[
    Integer, Field(ge=8, le=1_000_000)
]  # the validation set, N/4, needs both classes


class ShiftedMean(Section):
    """The data-generating process, eqs 5–7."""

    r: Count = Field(3, description="Adjacent instances that are shifted in a positive bag.")
    k: Count = Field(1, description="Discriminative features; they come first.")
    m: Count = Field(768, le=100_000, description="Features per instance.")
    s_low: Count = Field(15, description="Fewest instances in a bag.")
    s_high: Count = Field(45, description="Most instances in a bag.")
    q_pos: Real = Field(0.5, gt=0, lt=1, description="Probability that a bag is positive.")
    mu: Real = Field(0.0, description="Mean of an unshifted feature.")
    sigma: Real = Field(1.0, ge=1e-6, le=1e6, description="Standard deviation of every feature.")

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if abs(self.mu) > 1e4 * self.sigma:
            raise ValueError(
                f"mu = {self.mu:g} is too far from 0 for float32 to hold noise of sigma = "
                f"{self.sigma:g}. Keep it within 10,000 sigma"
            )
        for small, large, cause in (
            ("r", "s_low", "the shifted block does not fit in the smallest bag"),
            ("k", "m", "there are more discriminative features than features"),
            ("s_low", "s_high", "no bag size lies between them"),
        ):
            if getattr(self, small) > getattr(self, large):
                raise ValueError(
                    f"{small} = {getattr(self, small)} exceeds {large} = {getattr(self, large)}, "
                    f"so {cause}. Lower {small} or raise {large}"
                )
        return self


class SizeSweep(Section):
    n: Distinct[TrainingSize] = Field(
        [100, 158, 251, 398, 630, 1000, 1584, 2511, 3981, 6309, 10000],
        description="Training set sizes of Fig. 1. An empty list turns the sweep off.",
    )
    delta: Shift = Field(2.0, description="The shift Δ at every size.")


class DeltaSweep(Section):
    n: TrainingSize = Field(400, description="The training set size at every shift.")
    delta: Distinct[Shift] = Field(
        _DELTAS, description="Shifts Δ of Fig. A.1. An empty list turns the sweep off."
    )


class Handcrafted(Section):
    r: Distinct[Count] = Field(
        [1, 3, 5], description="Panels of Figs B.1–B.3. An empty list turns them off."
    )
    delta: Distinct[Positive] = Field(_DELTAS, description="Shifts Δ in each panel.")


class Block(Section):
    r: Count = Field(description="Replaces `data.r`.")
    delta: Shift = Field(description="The shift Δ.")


class Points(Section):
    """Runs to repeat: every combination of these models, sizes and shifts."""

    models: Distinct[ModelName] = Field(min_length=1, description="The models to train again.")
    n: Distinct[TrainingSize] | None = Field(
        None, min_length=1, description="Their sizes; `delta_sweep.n` if only `delta` is given."
    )
    delta: Distinct[Shift] | None = Field(
        None, min_length=1, description="Their shifts; `size_sweep.delta` if only `n` is given."
    )
    seeds: Distinct[Seed] | None = Field(
        None, min_length=1, description="Replaces `replicates.seeds` for these points."
    )

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if not (self.n or self.delta):
            raise ValueError("names no point. List sizes as `n`, or shifts as `delta`")
        return self


class Replicates(Section):
    seeds: Distinct[Seed] = Field(
        [1, 2, 3, 4], min_length=1, description="The further seeds to run at each of `points`."
    )
    points: list[Points] = Field(
        [], description="Points of the sweeps to repeat. They enter no curve and no verdict."
    )


class Bootstrap(Section):
    draws: Count = Field(500, le=100_000, description="Resamples of the test set.")
    level: Real = Field(0.95, gt=0, lt=1, description="Coverage of the percentile interval.")


class Grid(Section):
    lr: Distinct[Positive] = Field(
        [1e-1, 1e-2, 1e-3, 1e-4], min_length=1, description="Learning rates."
    )
    penalty: Distinct[NonNegative] = Field(
        [1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 0.0],
        min_length=1,
        description="Penalty strengths λ: the paper's weight decay.",
    )

    def cells(self) -> list[Cell]:
        """Every cell, largest values first, however the lists were ordered."""
        values = sorted(product(self.lr, self.penalty), reverse=True)
        return [{"lr": lr, "penalty": penalty} for lr, penalty in values]


class Sgd(Section):
    """The training protocol of Harvey et al."""

    epochs: Count = Field(1000, description="Passes over the training set.")
    steps: Steps | None = Field(
        None, description="Stop after this many optimiser steps. Use it for a reduced budget."
    )
    batch_size: Count = Field(64, description="Bags per step.")
    momentum: Real = Field(0.9, ge=0, lt=1, description="SGD's momentum.")
    clip: Positive = Field(1.0, description="Largest gradient norm, the penalty's included.")
    penalty_norm: Literal["l1", "l2"] = Field(
        "l1", description="Whether the penalty is λ/2 times the sum of magnitudes or of squares."
    )

    def steps_per_epoch(self, bags: int) -> int:
        """The last partial batch is dropped, unless it is the only one."""
        return max(1, bags // self.batch_size)

    def total_steps(self, bags: int) -> int:
        full = self.epochs * self.steps_per_epoch(bags)
        return min(full, self.steps or full)


class At(Section):
    n: Distinct[TrainingSize] | None = Field(None, min_length=1, description="Sizes; null is all.")
    delta: Distinct[Shift] | None = Field(None, min_length=1, description="Shifts; null is all.")

    def covers(self, point: Point) -> bool:
        n, delta = point
        return n in (self.n or [n]) and delta in (self.delta or [delta])


class Override(ModelOverride):
    study_grid = Grid

    epochs: Count | None = Field(None, description="Replaces `epochs`.")
    steps: Steps | None = Field(None, description="Replaces `steps`; null lifts the limit.")
    batch_size: Count | None = Field(None, description="Replaces `batch_size`.")
    penalty_norm: Literal["l1", "l2"] | None = Field(None, description="Replaces `penalty_norm`.")
    n: Distinct[TrainingSize] | None = Field(
        None, min_length=1, description="Train the models at these of the sweeps' sizes only."
    )
    at: At | None = Field(None, description="Confines the override to these points.")

    @model_validator(mode="after")
    def _check_at(self) -> Self:
        if self.at and (self.options or self.searched):
            raise ValueError("`options` hold at all points. Move them to an override without `at`")
        return self


class Comparison(Study, WithVariants):
    """How models are trained on synthetic bags and compared, whatever the process."""

    optimiser: Sgd = Sgd()
    n_test: Integer = Field(
        1000, ge=2, le=1_000_000, description="Bags in the test set that all fits share."
    )
    seeds: Distinct[Seed] = Field(
        [0], min_length=1, description="Repeats, each with its own training data and weights."
    )
    models: Distinct[ModelName] = Field(
        PAPER_MODELS,
        description="The models to train; your own as `my_package.module:MyModel`. Any list of "
        "models may have [variants](../how-to/ablate.md), as `{name, model, options, grid}`.",
    )
    grid: Grid = Grid()
    overrides: list[Override] = Field(
        [], description="Other budgets, grids or options for named models; later ones win."
    )
    bootstrap: Bootstrap = Bootstrap()

    def training(self, model: str, point: Point | None = None) -> Training[Sgd]:
        spec, choices, settings = self._overridden(model, point)
        cells = [{}] if entry(model).fits_itself else Grid(**settings["grid"]).cells()
        sgd = Sgd(**{key: settings[key] for key in Sgd.model_fields})
        return Training(spec, sgd, [{**cell, **own} for own in choices for cell in cells])

    def trains_at(self, model: str, point: Point) -> bool:
        sizes = self._overridden(model, point)[2].get("n")
        return sizes is None or point[0] in sizes

    def _overridden(
        self, model: str, point: Point | None
    ) -> tuple[ModelSpec, list[Cell], dict[str, Any]]:
        shared = {**dict(self.optimiser), "grid": self.grid.model_dump()}
        here = [o for o in self.overrides if not o.at or (point and o.at.covers(point))]
        return overridden(model, shared, here, Override)

    def check_points(self, swept: Collection[Point]) -> None:
        for override in self.overrides:
            at = override.at or At()
            sizes = {*(override.n or ()), *(at.n or ())} - {n for n, _ in swept}
            shifts = set(at.delta or ()) - {delta for _, delta in filter(at.covers, swept)}
            if sizes or shifts:
                place = f"n = {min(sizes)}" if sizes else f"delta = {min(shifts):g}"
                raise ValueError(
                    f"the override of {', '.join(override.models)} lists {place}, "
                    "which no sweep has. Add it to a sweep, or remove it"
                )

    def check_models(self, models: Sequence[str], width: int, what: str = "data.m = {}") -> None:
        """Refuse options that do not go together, or with bags of this `width`."""
        for model in models:
            training = self.training(model)
            for cell in training.cells if model_of(model) == "transmil" else ():
                if width % (heads := training.spec.at(cell).options["heads"]):
                    raise ValueError(
                        f"{model}'s {heads} heads do not divide {what.format(width)}. Set a number "
                        f"that does, as `options: {{heads: 1}}` for {model} in overrides"
                    )


class Synthetic(Comparison):
    data: ShiftedMean = ShiftedMean()
    size_sweep: SizeSweep = SizeSweep()
    delta_sweep: DeltaSweep = DeltaSweep()
    handcrafted: Handcrafted = Handcrafted()
    replicates: Replicates = Replicates()
    longer_blocks: Distinct[Block] = Field(
        [], description="Further data sets for `smap_pred`, at the largest of `size_sweep.n`."
    )

    def with_block(self, block: Block) -> "Synthetic":
        """One of `longer_blocks` as a study of its own."""
        only = {
            "models": ["smap_pred"],
            "data": self.data.model_copy(update={"r": block.r}),
            "size_sweep": SizeSweep(n=[max(self.size_sweep.n)], delta=block.delta),
            "delta_sweep": DeltaSweep(delta=[]),
            "replicates": Replicates(),
            "longer_blocks": [],
        }
        return self.model_copy(update=only)

    def points(self) -> set[Point]:
        """The N and Δ of both sweeps."""
        sizes, deltas = self.size_sweep, self.delta_sweep
        return {(n, sizes.delta) for n in sizes.n} | {(deltas.n, d) for d in deltas.delta}

    def replicated(self) -> list[tuple[str, int, float, int]]:
        """The model, N, Δ and seed of each further run."""
        runs = (
            product(
                group.models,
                group.n or [self.delta_sweep.n],
                group.delta or [self.size_sweep.delta],
                group.seeds or self.replicates.seeds,
            )
            for group in self.replicates.points
        )
        return sorted(set(chain.from_iterable(runs)))

    @model_validator(mode="after")
    def _check_replicates(self) -> Self:
        points = self.points()
        for model, n, delta, seed in self.replicated():
            point = n, delta
            if not (model in self.models and point in points and self.trains_at(model, point)):
                raise ValueError(
                    f"replicates.points lists {model} at n = {n} and delta = {delta:g}, which "
                    "this study does not train. Add it to `models` and a sweep, or remove it; "
                    "`replicates: {points: []}` removes them all"
                )
            if seed in self.seeds:
                raise ValueError(
                    f"replicates lists seed {seed}, which `seeds` runs at every point. List "
                    "other seeds there"
                )
        return self

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        self.check_models(self.models, self.data.m)
        self.check_points(self.points())
        if self.handcrafted.delta and max(self.handcrafted.r, default=0) > self.data.s_low:
            raise ValueError(
                f"handcrafted.r lists {max(self.handcrafted.r)}, which exceeds data.s_low = "
                f"{self.data.s_low}. List smaller values, or `[]` to turn those figures off"
            )
        if too_long := [block.r for block in self.longer_blocks if block.r > self.data.s_low]:
            raise ValueError(
                f"longer_blocks lists r = {too_long[0]}, which exceeds data.s_low = "
                f"{self.data.s_low}. List smaller values, or `[]` for none"
            )
        return self
