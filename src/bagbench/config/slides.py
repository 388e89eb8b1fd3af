"""Settings of the slide study. The defaults are those of Cui et al.; see `protocols` too."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, WrapValidator, model_validator

from bagbench.config.cohorts import OF_STUDY, Cohort
from bagbench.config.encoding import Tiling
from bagbench.config.inputs import SlideInputs
from bagbench.config.models import ModelName, ModelOverride, Training, WithVariants, overridden
from bagbench.config.protocols import RECOMMENDED, Budget
from bagbench.config.registry import FORMS, POSITION, Posterior, Variant, base_of, entry
from bagbench.config.section import (
    Count,
    Distinct,
    Integer,
    Names,
    NonNegative,
    Positive,
    Real,
    Section,
    Seed,
    Steps,
    Study,
)
from bagbench.config.synthetic import Bootstrap
from bagbench.io.errors import suggest
from bagbench.io.names import Cell

PAPER_MODELS = [
    *("logistic", "dsmil", "clam", "clam_t", "transmil_nystrom"),
    *("bayes_mil_vis", "bayes_mil_sdpr", "bayes_mil_apcrf"),
]
CHOSEN = "chosen"  # in place of a model's name, for whichever validation chooses
POSTERIOR_MODEL = "bayes_mil_vis"  # Fig. 3 trains it again with each posterior

Share = Annotated[Real, Field(gt=0, lt=1)]
Whole = Annotated[Integer, Field(ge=0, le=1_000_000)]


def fitted_as(name: str) -> str:
    """The model whose fits `name` chooses among. A tuned row has none of its own."""
    return name.removesuffix(".tuned") if name in FORMS else name


class Adam(Section):
    """The training protocol of Cui et al."""

    epochs: Count | None = Field(
        200, description="Most passes over the training slides; `null` suits it to their number."
    )
    min_epochs: Whole | None = Field(
        50, description="Training stops early only after this epoch; `null` as for `epochs`."
    )
    patience: Count | None = Field(
        20, description="Epochs without a lower validation loss that stop it; `null` likewise."
    )
    weight_decay: NonNegative = Field(2e-5, description="Adam's weight decay.")
    batch_size: Count = Field(1, description="Slides per step.")
    balanced: bool = Field(True, description="Draw slides so that all classes are as likely.")
    plateau_factor: Share = Field(0.1, description="What a plateau multiplies the rate by.")
    plateau_patience: Whole = Field(
        10, description="More epochs than this without a lower validation loss are a plateau."
    )
    standardise: bool = Field(
        False, description="Centre and scale each feature by its moments on the training part."
    )
    clip: Positive | None = Field(
        None, description="Standardised features are held within so many standard deviations."
    )

    def budget(self, bags: int) -> Budget:
        """The epochs for this many training bags, with those that are `null` worked out."""
        given = self.model_dump(include=set(Budget._fields), exclude_none=True)
        return Budget.suited_to(-(-bags // self.batch_size))._replace(**given)


class Grid(Section):
    lr: Distinct[Positive] = Field([1e-4], min_length=1, description="Learning rates.")
    attention_kl: Distinct[NonNegative] = Field(
        [1e-12, 1e-6, 1e-4, 1e-3],
        min_length=1,
        description="Strengths λ₁ of SDPR: the paper's, its code's, and two stronger ones.",
    )
    temperature: Distinct[Positive] = Field(
        [0.2, 0.5, 2.0, 5.0], min_length=1, description="Softmax temperatures of `clam_t`."
    )

    def cells(self, model: str) -> list[Cell]:
        """The cells over the axes that a model has, largest values first."""
        if entry(model).fits_itself:
            return [{}]
        axes = ["lr", *entry(model).axes]
        values = sorted(product(*(getattr(self, axis) for axis in axes)), reverse=True)
        return [dict(zip(axes, cell, strict=True)) for cell in values]


class Override(ModelOverride):
    study_grid = Grid

    epochs: Count | None = Field(None, description="Replaces `epochs`.")
    min_epochs: Whole | None = Field(None, description="Replaces `min_epochs`.")
    patience: Count | None = Field(None, description="Replaces `patience`.")
    weight_decay: NonNegative | None = Field(None, description="Replaces `weight_decay`.")
    batch_size: Count | None = Field(None, description="Replaces `batch_size`.")
    standardise: bool | None = Field(None, description="Replaces `standardise`.")

    @classmethod
    def study_axes(cls, models: Sequence[str]) -> set[str]:
        return {"lr", *(axis for model in models for axis in entry(model).axes)}

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        for model in self.models:
            for axis in self.options.keys() & entry(model).axes:
                raise ValueError(
                    f"{axis} is a grid axis of {model}. Write `grid: {{{axis}: [...]}}` in place "
                    "of the option"
                )
        return self


class Split(Section):
    kind: Literal["draws", "kfold", "official"] = Field(
        "draws",
        description="Independent stratified draws, k-fold, or the official test set. A cohort's "
        "own `splits` come first.",
    )
    val: Share = Field(0.1, description="Share of the patients that validates.")
    test: Share = Field(0.1, description="Share of the patients that a draw tests on.")
    seed: Seed = Field(0, description="Seed of the splits, which all models and `seeds` share.")
    overlap: Literal["refuse", "drop", "keep"] = Field(
        "refuse",
        description="For a patient in two parts of a given split: stop, keep only their slides "
        "in the later part, or keep and flag them all.",
    )
    missing: Literal["refuse", "drop"] = Field(
        "refuse", description="For a slide that a split file lists and the cohort lacks."
    )

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.kind == "draws" and self.val + self.test >= 1:
            raise ValueError("val and test leave nothing to train on. Lower either")
        return self


class Posteriors(Section):
    kinds: Distinct[Posterior] = Field(
        ["gaussian", "concrete", "ensemble"],
        description="Weight posteriors of Fig. 3, when `models` lists `bayes_mil_vis`. An empty "
        "list turns the figure off.",
    )
    folds: Count = Field(5, description="The first so many folds are used.")
    samples: Count = Field(4, description="Draws of the weights behind a prediction.")


class Localisation(Section):
    thresholds: Distinct[Share] = Field(
        [0.1, 0.5, 0.9], min_length=1, description="Thresholds that patch precision chooses among."
    )
    peak_radius: Count = Field(
        1, le=5, description="A detection beats every other patch within this many grid steps."
    )


class Heatmaps(Section):
    models: Distinct[ModelName] | None = Field(
        None, description="Models whose heatmaps are drawn; if unset, the chosen one."
    )
    slides: Count | None = Field(
        None, description="Draw only so many test slides, the worst errors first; if unset, all."
    )
    top: Count = Field(8, le=64, description="Top patches listed and shown for each slide.")
    tiles: Steps = Field(20_000, description="Most patches in a GeoJSON file, highest first.")
    examples: Names = Field(
        [], description="Test slides for Figs 1 and 2, in place of the typical ones."
    )


class Predict(Section):
    cohorts: Names = Field(
        [],
        description="Cohorts to predict; if empty, the unlabelled ones. A labelled one is scored, "
        "as an outside validation.",
    )
    trained_on: Names = Field(
        [], description="Cohorts whose models predict; if empty, all other labelled ones."
    )
    folder: str | None = Field(
        None, description="An earlier run's `slides/<cohort>/models`, in place of `trained_on`."
    )

    def trainers(self, labelled: Sequence[str]) -> Sequence[str]:
        """Those that predict. One that is to be predicted does not, unless all are."""
        others = [name for name in labelled if name not in self.cohorts]
        return [] if self.folder else self.trained_on or others or labelled


def _operating_point(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            "should be `youden`, or one share between 0 and 1, as in `{sensitivity: 0.95}` or "
            "`{specificity: 0.95}`"
        ) from None


_Target = Annotated[
    dict[Literal["sensitivity", "specificity"], Annotated[Real, Field(gt=0, le=1)]],
    Field(min_length=1, max_length=1),
]
OperatingPoint = Annotated[Literal["youden"] | _Target, WrapValidator(_operating_point)]


class Slides(Study, SlideInputs, WithVariants):
    optimiser: Adam = Adam()
    models: Distinct[ModelName] = Field(
        PAPER_MODELS,
        min_length=1,
        description="The models to train, and [variants](../how-to/ablate.md) of them. Table 1 may "
        "have further rows: "
        f"{', '.join(f'`{form}`' for form in FORMS)}.",
    )
    folds: Count = Field(
        10, le=1000, description="Splits of a cohort; of your own, the first so many."
    )
    split: Split = Field(Split(), description="How a cohort is split.")
    seeds: Distinct[Seed] = Field(
        [0], min_length=1, description="Repeats of every fold, each with its own first weights."
    )
    sizes: Distinct[Count] = Field(
        [], description="Also fit on so many training patients, in nested subsets."
    )
    grid: Grid = Field(Grid(), description="What validation loss chooses among, in each fold.")
    overrides: list[Override] = Field(
        [], description="Other budgets, grids or options for named models; later ones win."
    )
    posteriors: Posteriors = Field(Posteriors(), description="The comparison of Fig. 3.")
    localisation: Localisation = Field(Localisation(), description="How maps are scored.")
    bootstrap: Bootstrap = Field(Bootstrap(), description="Intervals, by resampling patients.")
    operating_point: OperatingPoint = Field(
        "youden",
        description="How validation sets the threshold of two classes: `youden`, "
        "`{sensitivity: 0.95}` or `{specificity: 0.95}`.",
    )
    heatmaps: Heatmaps = Field(Heatmaps(), description="Pictures and GeoJSON of each test slide.")
    predict: Predict = Field(Predict(), description="What the `predict` target does.")
    cache_gb: NonNegative | None = Field(
        None,
        description="Most features that a fit keeps, on its GPU and in memory. If unset, as many "
        "as fit, with up to 80 GB in memory. It reads the rest at each use.",
    )

    def of(self, cohort: Cohort) -> Self:
        """The settings for one cohort: its own win, then the study's, then its protocol's."""
        own = {key: value for key in OF_STUDY if (value := getattr(cohort, key))}
        study = self.model_copy(update=own | {"tiling": self.tiling_of(cohort)})
        if not cohort.is_published:
            defaults = dict(RECOMMENDED)
            if study.folds == 1 or "test" in study.split.model_fields_set:
                defaults["split"] = defaults["split"] | {"kind": "draws"}
            study = study.with_defaults(defaults)
        if cohort.of_scans and POSITION not in study.models:
            return study.model_copy(update={"models": [*study.models, POSITION]})
        return study

    @property
    def all_models(self) -> list[str]:
        """The models of all its cohorts."""
        return list(dict.fromkeys(m for cohort in self.cohorts for m in self.of(cohort).models))

    def _to_store(self, dumped: dict[str, Any]) -> dict[str, Any]:
        """Leave out the defaults that depend on the cohort. Read again, they would be given."""
        tilings = (self.tiling_of(cohort) for cohort in self.cohorts if cohort.is_scanned)
        if self.predict.folder or any(dict(own) != dict(self.tiling) for own in tilings):
            self.without_unset(dumped, {"tiling": Tiling.model_fields})
        for model in self.all_models:
            self.without_unset(dumped, entry(model).defaults)
        if all(cohort.is_published for cohort in self.cohorts):
            return dumped
        return self.without_unset(dumped, {**RECOMMENDED, "split": Split.model_fields})

    @property
    def posterior_fits(self) -> list[str]:
        """The fits of Fig. 3, named as in `bayes_mil_vis.concrete`."""
        kinds = self.posteriors.kinds if POSTERIOR_MODEL in self.models else []
        return [f"{POSTERIOR_MODEL}.{kind}" for kind in kinds]

    @property
    def chosen(self) -> str:
        """The name of the model that validation chooses, where it has but one to choose."""
        own = [model for model in self.models if model != POSITION]
        return own[0] if len(own) == 1 else CHOSEN

    @property
    def heatmap_models(self) -> list[str]:
        if self.heatmaps.models is None:
            return [self.chosen]
        return [model for model in self.heatmaps.models if model in self.models]

    def training(self, name: str) -> Training[Adam]:
        """One of `FORMS` or of `posterior_fits` is a variant that these settings define."""
        if name in (*FORMS, *self.posterior_fits):
            model, form = name.split(".")
            drawn = {"posterior": form, "samples": self.posteriors.samples}
            options = {"tuned": {}, "softmax": {"smoothing": form}}.get(form, drawn)
            grid = {} if options else {"attention_kl": self.grid.attention_kl}
            name = Variant(name, model, options, grid)
        own = self.with_defaults(entry(name).defaults)
        shared = {**dict(own.optimiser), "grid": own.grid.model_dump()}
        spec, choices, settings = overridden(name, shared, self.overrides, Override)
        cells = Grid(**settings.pop("grid")).cells(name)
        return Training(spec, Adam(**settings), [{**c, **own} for own in choices for c in cells])

    def fits(self) -> dict[str, list[Cell]]:
        """The cells that `models` need in each fold, by the model that they are fitted as."""
        found: dict[str, list[Cell]] = {}
        for name in self.models:
            cells = found.setdefault(fitted_as(name), [])
            cells += [cell for cell in self.training(name).cells if cell not in cells]
        return found

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        for name in (*self.models, *self.all_models):
            self.training(name)  # refuses options that do not go together
        for cohort in self.cohorts:
            models = self.of(cohort).models
            for name in (name for name in models if base_of(name) not in models):
                raise ValueError(
                    f"{name} is a further row of {base_of(name)}. List that in "
                    f"{cohort.setting('models')} too"
                )
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        cohorts = [cohort.name for cohort in self.cohorts]
        models = list(dict.fromkeys([*self.models, *self.all_models]))
        for key, names, known, listing in (
            ("heatmaps.models", self.heatmaps.models or [], models, "models"),
            ("predict.cohorts", self.predict.cohorts, cohorts, "cohorts"),
            ("predict.trained_on", self.predict.trained_on, cohorts, "cohorts"),
        ):
            for name in names:
                if name not in known:
                    raise ValueError(
                        f"{key} names '{name}', which is not among `{listing}`. "
                        + suggest(name, known)
                    )
        if self.predict.folder and self.predict.trained_on:
            raise ValueError("predict has both `folder` and `trained_on`. Remove one")
        return self
