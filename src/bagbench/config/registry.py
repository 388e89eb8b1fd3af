"""Every model by name, with its options. Planning reads this, so it imports no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from bagbench.config.own_source import base_names, split_name
from bagbench.config.section import Count, Integer, NonNegative, Positive, Real, Section
from bagbench.io.errors import InputError, suggest
from bagbench.io.names import Cell, options_in
from bagbench.tasks import Task

FLOOR = "logistic"  # the linear model of any task
POSITION = "position"  # the baseline of scans
# These take instances that are stored next to each other for neighbours.
READ_ORDER = {POSITION, "abmil_conv_pred", "transmil", "transmil_nystrom"}


def _odd(value: int) -> int:
    if value and value % 2 == 0:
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


class LogisticOptions(Section):
    c: Positive | None = Field(
        None,
        description="The inverse of the L2 penalty; if unset, validation chooses it. Ridge and "
        "Cox always search a range, which it scales.",
    )


class DSMILOptions(Section):
    query: Count = Field(128, description="Width of a patch's query.")
    query_layers: Count = Field(
        2, le=2, description="2 is the authors' Linear, ReLU, Linear, Tanh; 1 is a linear query."
    )
    predict: Literal["both", "bag"] = Field(
        "both", description="The mean of the two streams' logits, or the bag stream's alone."
    )


class NystromOptions(Section):
    embedding: Count = Field(512, description="Width of a token.")
    heads: Count = Field(8, description="Attention heads; they must divide `embedding`.")
    landmarks: Count = Field(256, description="Landmarks of the Nyström approximation.")
    iterations: Count = Field(6, description="Steps towards the landmarks' pseudo-inverse.")
    value_kernel: Annotated[Integer, Field(ge=0), AfterValidator(_odd)] = Field(
        33, description="Length of the convolution of each head's values; 0 leaves it out."
    )
    dropout: Real = Field(0.1, ge=0, lt=1, description="Dropout after each attention layer.")

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.embedding % self.heads:
            raise ValueError(
                f"{self.heads} heads do not divide embedding = {self.embedding}. Change either"
            )
        return self


class GatedOptions(Section):
    embedding: Count = Field(512, description="Width of a patch's embedding.")
    hidden: Count = Field(256, description="Width of the gated attention.")
    dropout: Real = Field(
        0.25, ge=0, lt=1, description="Dropout on the embedding, and in CLAM's attention."
    )


class CLAMOptions(GatedOptions):
    temperature: Positive = Field(1.0, description="Temperature of the attention's softmax.")
    k: Count = Field(8, description="Most and least attended patches in the instance loss.")
    instance_weight: Real = Field(0.3, ge=0, lt=1, description="The instance loss's share.")


class SubBagOptions(Section):
    share: Positive = Field(0.5, description="A sub-bag's size, over the median in its batch.")
    subset: Count = Field(256, description="Features that the attention sees at a time.")
    hidden: Count = Field(256, description="Width of the gated attention.")
    dropout: Real = Field(0.25, ge=0, lt=1, description="Dropout in the attention.")


Posterior = Literal["gaussian", "concrete", "ensemble"]


class BayesOptions(GatedOptions):
    posterior: Posterior = Field(
        "gaussian", description="Multiplicative Gaussian, concrete dropout or BatchEnsemble."
    )
    samples: Count = Field(16, description="Draws of the weights behind a prediction.")
    weight_kl: NonNegative = Field(1e-8, description="λ₀, the strength of the weights' KL term.")
    log_alpha: Real = Field(-1.0, description="First log α of the attention's Gaussian noise.")


class SDPROptions(BayesOptions):
    attention_kl: NonNegative = Field(
        1e-12, description="λ₁, the strength of SDPR. On slides, `grid.attention_kl` sets it."
    )
    negative_prior: tuple[Real, Real] = Field(
        (-5.0, -1.0), description="Mean and log-variance of the prior on negative slides."
    )
    positive_prior: tuple[Real, Real] = Field(
        (0.0, 3.0), description="Mean and log-variance of the prior on positive slides."
    )


class CRFOptions(SDPROptions):
    log_alpha: Real = Field(-4.0, description="First log α of the attention's Gaussian noise.")
    sigma: Positive = Field(0.5, description="Width of the 3×3 Gaussian, in patches.")
    smoothing: Literal["plain", "softmax"] = Field(
        "plain", description="`softmax` puts section 3.3's softmax before the convolution."
    )


class OwnOptions(Section):
    """Any keyword arguments of a user's model, which checks them itself."""

    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class Entry:
    label: str  # its name in figures and tables
    module: str  # within bagbench.models, unless the model is a user's
    cls: str
    options: type[Section] = Section
    fixed: Mapping[str, Any] = field(default_factory=dict)  # arguments that the name implies
    stacks: bool = False  # whether the class is a Stack
    needs_positions: bool = False
    fits_itself: bool = False  # whether the class is a SelfFitting, which has no rate
    axes: tuple[str, ...] = ()  # its options that are axes of the slide study's grid
    absolute_scores: bool = False  # whether a score lies in [0, 1] and means the same in any bag
    told_patch_labels: bool = False
    competes: bool = True  # whether validation may choose it; a ceiling or a baseline does not
    takes_task: bool = False  # whether the class is given the task; if not, it has one output
    two_classes_only: bool = False
    needs_positive: bool = False  # whether it seeks its instances in the positive class alone
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of `slides`, over the protocol's
    version: int = 1  # raise it when a change to the model changes its results


def _bayes_mil(label: str, options: type[Section], crf: str | None = None) -> Entry:
    return Entry(
        f"Bayes-MIL-{label}",
        "bayes_mil",
        "BayesMIL",
        options,
        fixed={"crf": crf},
        needs_positions=crf is not None,
        axes=("attention_kl",) if "attention_kl" in options.model_fields else (),
        absolute_scores=True,
        takes_task=True,
        needs_positive="positive_prior" in options.model_fields,
    )


_PRED, _EMB = {"level": "pred"}, {"level": "emb"}

MODELS: dict[str, Entry] = {
    "max_pred": Entry("Max (pred)", "max", "MaxMIL", fixed=_PRED, stacks=True, needs_positive=True),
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
    "scan": Entry(
        "Scan",
        "scan.model",
        "Scan",
        fits_itself=True,
        absolute_scores=True,
        two_classes_only=True,
        needs_positive=True,
        version=4,
    ),
    "auto": Entry(
        "Auto",
        "auto.model",
        "Auto",
        fits_itself=True,
        absolute_scores=True,
        takes_task=True,
        version=3,
    ),
    "logistic": Entry(
        "Logistic",
        "logistic",
        "Logistic",
        LogisticOptions,
        fits_itself=True,
        takes_task=True,
        version=2,
    ),
    "supervised": Entry(
        "Supervised (told patch labels)",
        "supervised",
        "Supervised",
        fits_itself=True,
        told_patch_labels=True,
        competes=False,
        needs_positive=True,
        two_classes_only=True,
    ),
    POSITION: Entry(
        "Position (no image)",
        "position",
        "Position",
        fits_itself=True,
        competes=False,
        takes_task=True,
    ),
    "dsmil": Entry(
        "DSMIL", "dsmil", "DSMIL", DSMILOptions, takes_task=True, needs_positive=True, version=2
    ),
    "clam": Entry("CLAM", "clam", "CLAM", CLAMOptions, takes_task=True, version=2),
    "clam_t": Entry(
        "CLAM-T", "clam", "CLAM", CLAMOptions, axes=("temperature",), takes_task=True, version=2
    ),
    "transmil_nystrom": Entry(
        "TransMIL (Nyström)",
        "nystrom",
        "NystromMIL",
        NystromOptions,
        takes_task=True,
        version=2,
    ),
    "subbag": Entry(
        "Sub-bag attention",
        "subbag",
        "SubBag",
        SubBagOptions,
        takes_task=True,
        defaults={"optimiser": {"batch_size": 16}, "grid": {"lr": [3e-3, 3e-4]}},
    ),
    "bayes_mil_vis": _bayes_mil("Vis", BayesOptions),
    "bayes_mil_sdpr": _bayes_mil("SDPR", SDPROptions),
    "bayes_mil_apcrf": _bayes_mil("APCRF", CRFOptions, crf="approximate"),
    "bayes_mil_crf": _bayes_mil("CRF", CRFOptions, crf="sampled"),
}

# Further rows of Bayes-MIL's Table 1, each a model with one difference: see `Slides.training`.
FORMS = ("bayes_mil_sdpr.tuned", "bayes_mil_apcrf.tuned", "bayes_mil_apcrf.softmax")


# For a report's methods. A key stands for every model whose name starts with it.
_ABOUT = {
    "max": "took the maximum over a bag's instances",
    "mean": "took the mean over a bag's instances",
    "abmil": "pooled a bag's instances by attention",
    "smap": "pooled a bag's instances by attention that is smoothed over neighbours",
    "transmil": "was a transformer over a bag's instances",
    "scan": "averaged over hypotheses of one window of adjacent instances with a shifted mean",
    "auto": "averaged cheap models of a bag's mean, its most telling instances and their "
    "neighbourhoods, weighted and calibrated by cross-validation within the training part",
    "logistic": "was the linear floor: an L2-penalised regression on each bag's standardised mean "
    "features",
    "supervised": "was trained on the instances' own labels, as a ceiling that took no part in the "
    "choice",
    POSITION: "saw only where each slice lay in its scan, as a baseline that took no part in the "
    "choice",
    "dsmil": "pooled a bag's instances by their likeness to its highest-scoring one",
    "clam": "pooled a bag's instances by gated attention",
    "subbag": "pooled a bag's instances by gated attention, and trained on random parts of bags",
    "bayes_mil": "pooled a bag's instances by attention with a posterior over its weights",
}


class Variant(str):
    """A user's name for a model with other options. It is that name, and carries its definition.

    So planning can ask `entry` about whatever a list of models has. A job is told the bare name,
    and the `ModelSpec` if it needs one.
    """

    model: str
    options: dict[str, Any]
    grid: dict[str, list[Any]]

    def __new__(cls, name: str, model: str = "", options: Any = (), grid: Any = ()) -> Self:
        self = super().__new__(cls, name)
        self.model, self.options, self.grid = model, dict(options), dict(grid)
        return self


def model_of(name: str) -> str:
    """The model of which `name` is a variant, or else itself."""
    return name.model if isinstance(name, Variant) else name


def competes(name: str) -> bool:
    """Whether validation may choose it. A variant always may be, so its bare name will do."""
    return name not in MODELS or MODELS[name].competes


def about(name: str) -> str:
    """What a model does, as the rest of a sentence that starts with its name."""
    texts = (text for start, text in _ABOUT.items() if name.startswith(start))
    return f"was the class `{name}`" if is_own(name) else next(texts)


def base_of(name: str) -> str:
    """The model of which `name` is one of `FORMS`, or else itself."""
    return name.partition(".")[0] if name in FORMS else name


def is_own(name: str) -> bool:
    """Whether the name is that of a user's class, as in `my_package.module:MyModel`."""
    return ":" in name


def entry(name: str) -> Entry:
    if isinstance(name, Variant):
        return replace(entry(name.model), label=str(name))
    if is_own(name):
        bases = base_names(name, Path.cwd())
        stacks, fits_itself = "Stack" in bases, "SelfFitting" in bases
        return Entry(name, *split_name(name), OwnOptions, stacks=stacks, fits_itself=fits_itself)
    if name in FORMS:
        base, form = name.split(".")
        return replace(MODELS[base], label=f"{MODELS[base].label} ({form})")
    if name not in MODELS:
        advice = suggest(name, [*MODELS, *FORMS])
        if "." in name and name.partition(".")[0] not in MODELS:
            advice = "Name a class of your own as in my_package.module:MyModel."
        raise InputError(f"there is no model '{name}'. {advice}")
    return MODELS[name]


def require_task(models: Iterable[str], task: Task, where: str) -> None:
    """Refuse the models that are defined for two classes alone, unless the task has them."""
    if not task.has_negatives and (unfit := [m for m in models if entry(m).two_classes_only]):
        others = ", ".join(name for name, model in MODELS.items() if not model.two_classes_only)
        raise InputError(
            f"{where} does not have two classes, for which alone {' and '.join(unfit)} is defined. "
            f"Use your own models, or any of: {others}."
        )


def label_of(name: str, task: Task | None = None) -> str:
    """A model's name for people. With a `task`, the linear floor has that task's name for it."""
    if name == FLOOR and task:
        return task.linear_name
    if name in MODELS or name in FORMS:
        return entry(name).label
    return "Bayes estimator" if name == "bayes" else name


@dataclass(frozen=True)
class ModelSpec:
    """A model's name and options: all that it takes to build it again."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def at(self, cell: Cell) -> "ModelSpec":
        """The model with the options that a grid cell sets."""
        return ModelSpec(self.name, {**self.options, **options_in(cell)})

    def resolved(self) -> "ModelSpec":
        """The same model with every option checked and spelled out."""
        if self.name in FORMS:
            raise InputError(
                f"{self.name} is for the slide study's lists of `models`, and follows the "
                f"overrides of {base_of(self.name)}. Anywhere else, name that model."
            )
        options = entry(self.name).options.model_validate(self.options)
        return ModelSpec(self.name, options.model_dump(mode="json"))
