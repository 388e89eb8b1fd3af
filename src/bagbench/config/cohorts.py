"""Settings of one cohort, with a type for each source of bags."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from bagbench.config.columns import LABEL_ROLES, Columns
from bagbench.config.compose import Compose
from bagbench.config.encoding import Encoder, Mpp, SlideOverride, Tiling
from bagbench.config.models import ModelName
from bagbench.config.patterns import compile_pattern
from bagbench.config.section import Count, Distinct, DistinctNames, FolderName, Names, Section
from bagbench.config.windows import WINDOWS, as_windows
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


def _known_source(name: str) -> str:
    if name not in SOURCES:
        raise ValueError(f"there is no source '{name}'. {suggest(name, SOURCES)}")
    return name


def _tables(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value) or None
    except ValidationError:
        raise ValueError("should be a table's path, or a list of them") from None


def _lesion_values(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate([value] if isinstance(value, int) else value) or None
    except ValidationError:
        raise ValueError("should be `any`, or a list of whole numbers") from None


def _tile_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


# How a label table is read, and with the table, all that says what is to be predicted.
_TABLE_KEYS = ("task", "columns", "positive", "negative", "missing_values", "real_values")
QUESTION = ("labels", *_TABLE_KEYS)
BUCKET = "https://camelyon-dataset.s3.us-west-2.amazonaws.com"
LesionValues = list[int] | Literal["any"] | None
OF_STUDY = ("models", "folds")  # the study's settings that a cohort may replace


class BaseCohort(Section):
    """The settings that sources share. Each source's type adds its own, and describes its files."""

    # Shared keys that have no effect with this source. `bags_of` allows those of `QUESTION`.
    unused: ClassVar[tuple[str, ...]] = ()
    is_public: ClassVar[bool] = False  # one of the paper's sources, which bring their own labels
    is_scanned: ClassVar[bool] = False  # whole-slide images, each tiled and encoded by a job
    of_tiles: ClassVar[bool] = False  # pictures that are already cut into patches
    is_assembled: ClassVar[bool] = False  # one job writes the folder of all its bags
    has_pictures: ClassVar[bool] = True  # so it needs an encoder
    has_thumbnails: ClassVar[bool] = True  # one for each bag

    name: FolderName = Field(description="Outputs go under `slides/<name>/`.")
    source: Annotated[str, AfterValidator(_known_source)] = Field(
        description="What kind of files the cohort comes from."
    )
    bags_of: str | None = Field(
        None, description="An earlier cohort, whose bags it shares and whose settings it inherits."
    )
    path: str | None = Field(
        None,
        description="Folder of slides, scans, features or tiles; zip of scans or tiles; or table "
        "of instances.",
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
    positive: Names = Field([], description="The label, or labels, of the positive class.")
    negative: Names = Field([], description="The labels of the negative class, if there are many.")
    missing_values: Names = Field([], description="Labels or times that mean none, such as -999.")
    real_values: Names = Field([], description="Values that only look like such a code.")
    unit: Literal["slide", "patient"] = Field(
        "slide", description="What makes one bag: a slide, or all the slides of a patient."
    )
    encoder: Encoder | None = Field(None, description="Replaces `slides.encoder` for this cohort.")
    tiling: Tiling | None = Field(
        None, description="Replaces those keys of `slides.tiling` that it lists."
    )
    stored_bags: Literal["keep", "replace"] | None = Field(
        None,
        description="What becomes of stored bags that the settings would no longer make. If "
        "unset, they are replaced after an edit of yours, and a changed default stops the run.",
    )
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
        description="Make Bayes-MIL's figures and tables; if unset, for CAMELYON, `pcam` and "
        "`demo`.",
    )
    splits: str | None = Field(None, description="Folder or file of your own splits.")
    group_by: str = Field(
        "case_id", description="Column of the label table whose groups no split may divide."
    )
    allow_unlike_features: bool = Field(
        False, description="Predict it even if its features are grossly unlike the training ones."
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

    @classmethod
    def _refusal(cls, key: str, value: Any) -> str | None:
        """Another source's key is ignored at its default, which is how both releases stored it."""
        if key not in ALL_FIELDS:
            return f"unknown key '{key}'. {suggest(key, ALL_FIELDS)}"
        if cls is BaseCohort:  # `source` itself is at fault
            return None
        is_default = value is None or str(value).lower() == str(ALL_FIELDS[key].default).lower()
        return None if is_default else cls._no_effect(key)

    @field_validator("*")
    @classmethod
    def _check_used(cls, value: Any, info: ValidationInfo) -> Any:
        key = str(info.field_name)
        is_allowed = key not in cls.unused or (key in QUESTION and info.data.get("bags_of"))
        if not is_allowed and value != cls.model_fields[key].default:
            raise ValueError(cls._no_effect(key))
        return value

    @classmethod
    def _no_effect(cls, key: str) -> str:
        return (
            f"`{key}` has no effect with source '{_source_of(cls)}'. Remove it, or use source "
            + " or ".join(sources_with(key))
        )

    @model_serializer(mode="wrap")
    def _dump(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Spell out the protocol, and leave out the study's settings that it does not replace."""
        left = {*OF_STUDY, "tiling", "stored_bags"} - self.model_fields_set
        own = {key: value for key, value in dump(self).items() if key not in left}
        if self.tiling:
            own["tiling"] = self.tiling.model_dump(exclude_unset=True)
        return own | {"protocol": "published" if self.is_published else "recommended"}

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
        if self.unit == "patient" and self.group_by == "slide_id":
            raise ValueError("`group_by: slide_id` would divide a patient's bag. Remove it")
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
    def takes_any_task(self) -> bool:
        """Whether it is just files and a label table, of which any column may be the label."""
        return "task" not in self.unused

    @property
    def of_scans(self) -> bool:
        return self.source == "volumes" or getattr(self, "scans", False)

    @property
    def shows_paper(self) -> bool:
        if self.paper_exhibits is not None:
            return self.paper_exhibits
        return self.is_public and not self.bags_of and self.unit == "slide"

    @property
    def is_published(self) -> bool:
        """Whether it follows the protocol of Cui et al."""
        return self.protocol == "published" if self.protocol else self.is_public

    @property
    def available(self) -> bool:
        """Whether the config says where the cohort's files come from."""
        return bool(self.path) or "path" in self.unused


_Annotations = Annotated[
    str | None,
    Field(
        description="Folder or zip of outlines; for scans, of masks, or a table of slice labels."
    ),
]
_PatchStep = Annotated[
    Count | None, Field(description="Level-0 pixels between imported patches; inferred if unset.")
]


class DemoCohort(BaseCohort):
    unused = ("path", *QUESTION)
    is_public = is_scanned = True

    source: Literal["demo"]
    demo_slides: Count = Field(24, ge=4, le=999, description="Slides that `demo` generates.")
    demo_lesions: Literal["clear", "subtle"] = Field(
        "clear", description="How plainly their lesions differ from healthy tissue."
    )


class SlideFilesCohort(BaseCohort):
    is_scanned = True

    annotations: _Annotations = None
    masks: str | None = Field(
        None, description="Folder of your own tissue masks, as images or GeoJSON."
    )


class SlidesCohort(SlideFilesCohort):
    source: Literal["slides"]


class CamelyonCohort(SlideFilesCohort):
    unused = _TABLE_KEYS
    is_public = True

    download: Literal["keep", "discard"] | None = Field(
        None, description="Fetch the CAMELYON slides that `path` lacks, and keep them or not."
    )
    bucket: Annotated[str, AfterValidator(_web_address)] = Field(
        BUCKET, description="Where to fetch from."
    )

    @property
    def available(self) -> bool:
        return bool(self.path or self.download)


class Camelyon16Cohort(CamelyonCohort):
    source: Literal["camelyon16"]


class Camelyon17Cohort(CamelyonCohort):
    source: Literal["camelyon17"]
    itc: Literal["tumour", "normal"] = Field(
        "tumour", description="Class of CAMELYON17 slides with isolated tumour cells only."
    )


class FeaturesCohort(BaseCohort):
    unused = ("encoder", "tiling", "stored_bags")
    has_pictures = has_thumbnails = False

    source: Literal["features"]
    annotations: _Annotations = None
    patch_step: _PatchStep = None
    images: str | None = Field(
        None, description="Folder of the slides behind the features, for heatmaps and review."
    )
    scans: bool = Field(
        False,
        description="Each bag is a scan, with its slices in order. A table is taken so if it has "
        "the slices' positions, and only then.",
    )
    patch_side: Count | None = Field(
        None, description="Level-0 pixels that an imported patch spans, where patches overlap."
    )
    copy_of: Literal["camelyon16"] | None = Field(
        None,
        description="The public set that the features are of. It brings that set's official split, "
        "withdrawn and partly outlined slides, and published values.",
    )


class PcamCohort(BaseCohort):
    unused = ("splits", "group_by", "tiling", *_TABLE_KEYS)
    is_public = of_tiles = is_assembled = True

    source: Literal["pcam"]
    compose: Annotated[Compose, BeforeValidator(lambda v: {} if v is None else v)] = Field(
        Compose(), description="The bags that `pcam` composes."
    )
    borrow_patches: bool = Field(
        False, description="Where a `pcam` copy lacks a part, let training patches stand in."
    )

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if not self.bags_of and len(self.label_tables) > 1:
            raise ValueError("source 'pcam' takes one table as `labels`. Remove the others")
        return self


class RegionsCohort(BaseCohort):
    region: Count | None = Field(
        None,
        le=1000,
        description="Cut slides of tiles into bags of so many tiles a side, or scans into runs of "
        "so many slices.",
    )

    @model_validator(mode="after")
    def _check_regions(self) -> Self:
        if self.region and self.group_by == "slide_id":
            raise ValueError(
                "`group_by: slide_id` would put a slide's regions in different parts. Remove it"
            )
        return self


class PatchesCohort(RegionsCohort):
    unused = ("task", "tiling")
    of_tiles = is_assembled = True

    source: Literal["patches"]
    patch_step: _PatchStep = None
    pattern: Annotated[str, AfterValidator(_tile_pattern)] | None = Field(
        None, description="Form of the tiles' names, such as `{slide}/{label}/*_{x}_{y}`."
    )


class VolumesCohort(RegionsCohort):
    unused = ("tiling", "mpp", "overrides", "outline_groups")
    is_assembled, has_thumbnails = True, False

    source: Literal["volumes"]
    annotations: _Annotations = None
    modality: Literal["ct", "mri"] | None = Field(
        None,
        description="CT gets windows, and MRI is scaled per scan; if unset, from DICOM's headers "
        "or the values.",
    )
    window: Annotated[list[str | tuple[float, float]] | None, BeforeValidator(as_windows)] = Field(
        None,
        description=f"For CT: {', '.join(f'`{name}`' for name in WINDOWS)}, `[level, width]` in "
        "Hounsfield units, or a list of up to three as channels; if unset, the three named ones.",
    )
    sequences: DistinctNames | None = Field(
        None,
        max_length=3,
        description="Endings of the files or folders that are one scan's channels, such as "
        "`[t1ce, t2, flair]`.",
    )
    plane: Literal["axial", "coronal", "sagittal"] = Field("axial", description="Of the slices.")
    slice_size: Count = Field(
        224, ge=32, le=512, description="Side of a slice in pixels, if the encoder takes any."
    )
    lesion_values: Annotated[LesionValues, WrapValidator(_lesion_values)] = Field(
        None,
        description="The masks' values that mark a lesion, or `any`; needed if one has several.",
    )
    slice_order: Literal["foot_to_head", "head_to_foot", "stored"] | None = Field(
        None, description="How a table of slice labels counts, where that is in doubt."
    )
    first_slice: int | None = Field(
        None,
        ge=0,
        le=1,
        description="That table's number of a first slice, where that is in doubt.",
    )

    @model_validator(mode="after")
    def _check_scans(self) -> Self:
        if self.window and self.modality == "mri":
            raise ValueError("`window` is for CT, and MRI is scaled per scan. Remove either")
        if self.region and not self.kind.has_classes:
            raise ValueError(f"a region is positive or not, which is no {self.task}. Remove either")
        return self

    @property
    def windows(self) -> list[list[float]]:
        """Each one's level and width."""
        given = self.window or list(WINDOWS)
        return [list(map(float, WINDOWS[w] if isinstance(w, str) else w)) for w in given]


def _source_of(kind: type[BaseCohort]) -> str:
    return str(get_args(kind.model_fields["source"].annotation)[0])


def _by_source(values: Any) -> "Cohort":
    """Left to the union, a fault's place would name the source, and a bad `source` hide others."""
    source = str(values.get("source")) if isinstance(values, dict) else ""
    return cast(Cohort, SOURCES.get(source, BaseCohort).model_validate(values))


Cohort = Annotated[
    DemoCohort
    | Camelyon16Cohort
    | Camelyon17Cohort
    | SlidesCohort
    | FeaturesCohort
    | PcamCohort
    | PatchesCohort
    | VolumesCohort,
    Field(discriminator="source"),
    BeforeValidator(_by_source),
]
SOURCES: dict[str, type[Cohort]] = {_source_of(k): k for k in get_args(get_args(Cohort)[0])}
ALL_FIELDS = {
    key: field
    for kind in SOURCES.values()
    for key, field in (kind.model_fields | BaseCohort.model_fields).items()
}


def sources_with(key: str) -> list[str]:
    """The sources on which a key has an effect."""
    return [name for name, k in SOURCES.items() if key in k.model_fields and key not in k.unused]


def parse_cohort(values: Mapping[str, Any] | str) -> Cohort:
    """A cohort from its settings, or from the JSON of its `model_dump_json()`."""
    return _by_source(json.loads(values) if isinstance(values, str) else dict(values))
