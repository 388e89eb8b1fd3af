"""Settings of one cohort."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    WrapValidator,
    model_serializer,
    model_validator,
)

from bagbench.config.encoding import Encoder, Mpp, SlideOverride
from bagbench.config.models import ModelName
from bagbench.config.patterns import compile_pattern
from bagbench.config.section import Count, Distinct, FolderName, Names, Section, Seed
from bagbench.io.errors import suggest
from bagbench.tasks import KINDS, Task


def _web_address(url: str) -> str:
    if not url.startswith(("https://", "http://")):
        raise ValueError("should start with https:// or http://")
    return url.rstrip("/")


def _known_task(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"there is no task '{name}'. {suggest(name, KINDS)}")
    return name


def _tables(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value) or None
    except ValidationError:
        raise ValueError("should be a table's path, or a list of them") from None


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value, value]


def _tile_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


_CAMELYON = ("camelyon16", "camelyon17")
_TILES = ("pcam", "patches")
_ONLY_FOR = {
    "path": (*_CAMELYON, *_TILES, "slides", "features"),
    "labels": (*_CAMELYON, *_TILES, "slides", "features"),
    **dict.fromkeys(("splits", "group_by"), (*_CAMELYON, "demo", "slides", "features", "patches")),
    "compose": ("pcam",),
    "borrow_patches": ("pcam",),
    "pattern": ("patches",),
    "region": ("patches",),
    "annotations": (*_CAMELYON, "slides", "features"),
    "positive": ("slides", "features", "patches"),
    "negative": ("slides", "features", "patches"),
    **dict.fromkeys(("missing_values", "real_values"), ("slides", "features", "patches")),
    "itc": ("camelyon17",),
    "download": _CAMELYON,
    "bucket": _CAMELYON,
    "patch_step": ("features", "patches"),
    "demo_slides": ("demo",),
    "demo_lesions": ("demo",),
    "patch_side": ("features",),
    "masks": (*_CAMELYON, "slides"),
    "task": ("slides", "features"),
    "columns": ("slides", "features", "patches"),
    "encoder": (*_CAMELYON, *_TILES, "demo", "slides"),
}
LABEL_ROLES = ("label", "time", "event", "censored")
QUESTION = ("labels", "task", "columns", "positive", "negative", "missing_values", "real_values")
OF_STUDY = ("models", "folds")  # the study's settings that a cohort may replace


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


class Columns(Section):
    """The names of a table's columns, where they are not the usual ones."""

    slide_id: str | None = Field(None, description="The slide's id or file name.")
    case_id: str | None = Field(
        None, description="The patient; or `slide_id`, if each slide is of another patient."
    )
    label: str | None = Field(None, description="The class or the number.")
    time: str | None = Field(None, description="For survival, the time to the event or censoring.")
    event: str | None = Field(None, description="A column in which 1 is the event, such as death.")
    censored: str | None = Field(None, description="In place of `event`: 1 is no event.")
    mpp: str | None = Field(None, description="The scan's µm per pixel.")
    features: Names = Field([], description="In a table of instances, exactly these are features.")
    ignore: Names = Field([], description="In a table of instances, these are no features.")

    @property
    def named(self) -> dict[str, str]:
        """By their roles."""
        return self.model_dump(exclude={"features", "ignore"}, exclude_none=True)


class Cohort(Section):
    name: FolderName = Field(description="Outputs go under `slides/<name>/`.")
    source: Literal["demo", "camelyon16", "camelyon17", "slides", "features", "pcam", "patches"] = (
        Field(description="What kind of files the cohort comes from.")
    )
    path: str | None = Field(
        None,
        description="Folder of slides, features or tiles; zip of tiles; or table of instances.",
    )
    labels: Annotated[str | list[str] | None, WrapValidator(_tables)] = Field(
        None,
        description="Table with `slide_id`, `label`, and optionally `case_id` and `mpp`; or a list "
        "of tables to join.",
    )
    task: Annotated[str, AfterValidator(_known_task)] | None = Field(
        None,
        description=f"The kind of label: {', '.join(f'`{kind}`' for kind in KINDS)}. If unset, "
        "two classes.",
    )
    columns: Columns = Field(Columns(), description="Which column of the tables holds what.")
    unit: Literal["slide", "patient"] = Field(
        "slide", description="What makes one bag: a slide, or all the slides of a patient."
    )
    bags_of: str | None = Field(
        None, description="An earlier cohort, whose bags it shares and whose settings it inherits."
    )
    encoder: Encoder | None = Field(None, description="Replaces `slides.encoder` for this cohort.")
    models: Distinct[ModelName] | None = Field(
        None, min_length=1, description="Replaces `slides.models` for this cohort."
    )
    folds: Count | None = Field(
        None, le=1000, description="Replaces `slides.folds` for this cohort."
    )
    protocol: Literal["recommended", "published"] | None = Field(
        None,
        description="Supplies the settings that the config leaves out; if unset, `published` for "
        "CAMELYON, `pcam` and `demo`, and `recommended` for all others.",
    )
    paper_exhibits: bool | None = Field(
        None,
        description="Show Bayes-MIL's figures and tables; if unset, for CAMELYON, `pcam` and "
        "`demo`.",
    )
    annotations: str | None = Field(None, description="Folder or zip of outlines.")
    masks: str | None = Field(
        None, description="Folder of your own tissue masks, as images or GeoJSON."
    )
    splits: str | None = Field(None, description="Folder or file of your own splits.")
    group_by: str = Field(
        "case_id", description="Column of the label table whose groups no split may divide."
    )
    positive: Names = Field([], description="The label, or labels, of the positive class.")
    negative: Names = Field([], description="The labels of the negative class, if there are many.")
    missing_values: Names = Field([], description="Labels or times that mean none, such as -999.")
    real_values: Names = Field([], description="Numbers that only look like such a code.")
    allow_unlike_features: bool = Field(
        False, description="Predict it even if its features are grossly unlike the training ones."
    )
    itc: Literal["tumour", "normal"] = Field(
        "tumour", description="Class of CAMELYON17 slides with isolated tumour cells only."
    )
    outline_groups: dict[str, Literal["tumour", "cutout", "ignore"]] = Field(
        {}, description="Meaning of outline groups that bagbench does not know."
    )
    partly_outlined: Names = Field([], description="Slides to leave out of localisation.")
    mpp: Mpp | None = Field(None, description="µm per pixel of the slides that state none.")
    overrides: list[SlideOverride] = Field([], description="Other settings for named slides.")
    skip_missing_slides: bool = Field(
        False, description="Go on when a labelled slide has no file, as in a partial copy."
    )
    download: Literal["keep", "discard"] | None = Field(
        None, description="Fetch the CAMELYON slides that `path` lacks, and keep them or not."
    )
    bucket: Annotated[str, AfterValidator(_web_address)] = Field(
        "https://camelyon-dataset.s3.us-west-2.amazonaws.com", description="Where to fetch from."
    )
    patch_step: Count | None = Field(
        None, description="Level-0 pixels between imported patches; inferred if unset."
    )
    patch_side: Count | None = Field(
        None, description="Level-0 pixels that an imported patch spans, where patches overlap."
    )
    compose: Compose | None = Field(None, description="The bags that `pcam` composes.")
    borrow_patches: bool = Field(
        False, description="Where a `pcam` copy lacks a part, let training patches stand in."
    )
    pattern: Annotated[str, AfterValidator(_tile_pattern)] | None = Field(
        None, description="Form of the tiles' names, such as `{slide}/{label}/*_{x}_{y}`."
    )
    region: Count | None = Field(
        None, le=1000, description="Cut slides of tiles into bags of so many tiles a side."
    )
    demo_slides: Count = Field(24, ge=4, le=999, description="Slides that `demo` generates.")
    demo_lesions: Literal["clear", "subtle"] = Field(
        "clear", description="How plainly their lesions differ from healthy tissue."
    )

    @model_serializer(mode="wrap")
    def _without_the_study(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """What it leaves to the study is listed there, and its protocol is spelled out."""
        left = set(OF_STUDY) - self.model_fields_set
        own = {key: value for key, value in dump(self).items() if key not in left}
        return own | {"protocol": "published" if self.is_published else "recommended"}

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        for key, sources in _ONLY_FOR.items():
            if (
                self.source not in sources
                and not (self.bags_of and key in QUESTION)
                and getattr(self, key) != Cohort.model_fields[key].default
            ):
                raise ValueError(
                    f"`{key}` has no effect with source '{self.source}'. Remove it, or use source "
                    + " or ".join(sources)
                )
        if self.region and self.group_by == "slide_id":
            raise ValueError(
                "`group_by: slide_id` would put a slide's regions in different parts. Remove it"
            )
        if self.unit == "patient" and self.group_by == "slide_id":
            raise ValueError("`group_by: slide_id` would divide a patient's bag. Remove it")
        if self.source == "pcam" and not self.bags_of and len(self.label_tables) > 1:
            raise ValueError("source 'pcam' takes one table as `labels`. Remove the others")
        return self

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        named, task = self.columns.named, self.task or "classes"
        for role in (role for role in named if role in LABEL_ROLES):
            takers = [name for name, kind in KINDS.items() if any(role in r for r in kind.roles)]
            if task not in takers:
                raise ValueError(
                    f"`columns.{role}` is for `task: {' or '.join(takers)}`, and this cohort's "
                    f"task is {task}. Change either"
                )
        for choices in self.kind.roles:
            if len(both := [f"`columns.{role}`" for role in choices if role in named]) > 1:
                raise ValueError(f"{' and '.join(both)} say the same in opposite ways. Keep one")
        if (self.positive or self.negative) and not self.kind.has_classes:
            raise ValueError(f"`positive` and `negative` have no effect on {task}. Remove them")
        return self

    @property
    def kind(self) -> type[Task]:
        return KINDS[self.task or "classes"]

    def setting(self, key: str) -> str:
        """For a message: where one of `OF_STUDY` is set for this cohort."""
        return f"slides.{key}" if getattr(self, key) is None else f"the cohort's `{key}`"

    @property
    def label_tables(self) -> list[str]:
        return [self.labels] if isinstance(self.labels, str) else self.labels or []

    @property
    def shows_paper(self) -> bool:
        if self.paper_exhibits is not None:
            return self.paper_exhibits
        return self.is_public and not self.bags_of and self.unit == "slide"

    @property
    def is_public(self) -> bool:
        """Whether its source is one of the paper's, or stands in for them."""
        return self.source in (*_CAMELYON, "pcam", "demo")

    @property
    def is_published(self) -> bool:
        """Whether it follows the protocol of Cui et al."""
        return self.protocol == "published" if self.protocol else self.is_public

    @property
    def of_tiles(self) -> bool:
        return self.source in _TILES

    @property
    def composition(self) -> Compose:
        return self.compose or Compose()

    @property
    def available(self) -> bool:
        """Whether the config says where the cohort's files come from."""
        return self.source == "demo" or bool(self.path or self.download)
