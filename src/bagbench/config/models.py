"""Settings that name models: the parts that both studies share."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, product
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from bagbench.config.messages import problems
from bagbench.config.registry import MODELS, ModelSpec, Variant, entry, is_own, model_of
from bagbench.config.section import Distinct, Section
from bagbench.io.errors import InputError, suggest
from bagbench.io.names import OPTION, Cell, cell_name

_MOST_CHOICES = 1000  # combinations of a model's options in one grid
_TAKEN = {
    *("bayes", "chosen"),
    *("inf", "infinity", "nan", "true", "false", "null", "none"),  # these would not stay text
    *MODELS,
    *(model.label.lower() for model in MODELS.values()),
}


class _OptionError(InputError, ValueError):
    """For pydantic, and for a plan: it may be the first to give a study a variant."""


def _value(value: Any) -> Any:
    """YAML takes `1e-3` for text, and a user's model would be given that."""
    if isinstance(value, list):
        return list(map(_value, value))
    if isinstance(value, dict):
        return {key: _value(own) for key, own in value.items()}
    if isinstance(value, str) and re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+", value):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("should be a finite number")
    return value


Value = Annotated[Any, AfterValidator(_value)]
Axes = dict[str, Annotated[list[Value], Field(min_length=1)]]


class Definition(Section):
    """A variant, as a list of models has it."""

    name: str
    model: str
    options: dict[str, Value] = Field({})
    grid: Axes = Field({})

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z][\w.-]{0,59}(?<!\.)", name, re.ASCII):
            raise ValueError(
                f"{name!r} cannot name a variant and its folder. Start with a letter, and use at "
                "most 60 of A-Z, a-z, digits, '_', '-' and inner '.'"
            )
        if (stem := name.partition(".")[0]).lower() in _TAKEN:
            raise ValueError(f"'{stem}' is a name of bagbench's own. Give the variant another")
        return name

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str) -> str:
        if model not in MODELS and not is_own(model):
            advice = suggest(model, MODELS)
            raise ValueError(f"'{model}' is no built-in model, nor a `module:Class`. {advice}")
        if not entry(_known(model)).competes:
            raise ValueError(f"{model} has nothing to vary. List it by its own name")
        return model


def _known(name: str) -> str:
    if name == "bayes":
        raise ValueError("the Bayes estimator is always scored. Remove 'bayes' from the list")
    try:
        entry(name)
    except InputError as error:
        raise ValueError(str(error)) from None
    return name


def _read(value: Any, as_text: Callable[[Any], str]) -> str:
    if isinstance(value, dict):
        return Variant(**dict(Definition.model_validate(value)))
    return value if isinstance(value, Variant) else _known(as_text(value))


def _written(name: str) -> Any:
    return {"name": str(name), **vars(name)} if isinstance(name, Variant) else name


ModelName = Annotated[str, WrapValidator(_read), PlainSerializer(_written)]


def typed(given: Any, is_option: bool = False) -> Any:
    """Snakemake hands on the nested values of --config as text, so `false` would be true."""
    if isinstance(given, dict):
        return {k: typed(v, is_option or k in ("options", "grid")) for k, v in given.items()}
    if isinstance(given, list):
        return [typed(value, is_option) for value in given]
    is_word = isinstance(given, str) and re.fullmatch(r"~|[+-]?\.?\w[\w.]*([+-]\d+)?", given)
    return yaml.safe_load(given) if is_option and is_word else given


def _lists(settings: Any) -> Iterator[list[Any]]:
    """Every list of models, in settings that are checked or still as written."""
    if isinstance(settings, list):
        yield from chain.from_iterable(map(_lists, settings))
    for key, value in dict(settings).items() if isinstance(settings, dict | Section) else ():
        if key in ("models", "cpu_models") and isinstance(value, list):
            yield value
        elif key not in ("options", "grid"):
            yield from _lists(value)


def models_in(settings: Any) -> list[Any]:
    return list(chain.from_iterable(_lists(settings)))


class WithVariants(Section):
    """Settings in which a variant, once any list defines it, can be listed by its name."""

    @model_validator(mode="before")
    @classmethod
    def _define_variants(cls, data: Any) -> Any:
        found: dict[str, dict[str, Any]] = {}
        for given in (m for m in models_in(data) if isinstance(m, dict) and m.get("name")):
            own = {key: value for key, value in given.items() if value != {}}
            if (first := found.setdefault(str(own["name"]).lower(), own)) != own:
                raise ValueError(
                    f"the variants {first} and {own} differ, and have one name, case aside. "
                    "Rename one, or define it once and list it elsewhere by its name alone"
                )
        named = {str(own["name"]): own for own in found.values()}
        for models in _lists(data := deepcopy(data)) if named else ():
            for place, name in enumerate(models):
                if type(name) is str and name.partition(".")[0] not in _TAKEN and not is_own(name):
                    if name not in named:
                        advice = suggest(name, [*named, *MODELS])
                        raise ValueError(f"there is no model '{name}'. {advice}")
                    models[place] = named[name]
        return data


Protocol = TypeVar("Protocol", bound=Section)


@dataclass(frozen=True)
class Training(Generic[Protocol]):
    """How one model is built and trained, once the overrides are applied."""

    spec: ModelSpec  # `spec.at(cell)` has a cell's options
    protocol: Protocol
    cells: list[Cell]


class ModelOverride(Section):
    """Other settings for named models. Each study adds its own budgets."""

    study_grid: ClassVar[type[Section]]

    models: Distinct[ModelName] = Field(
        min_length=1, description="The models that it applies to, and so to their variants."
    )
    options: dict[str, Value] = Field({}, description="Options of those models.")
    grid: Axes | None = Field(
        None,
        description="Replaces the axes of `grid` that it lists. Any other key is an option of "
        "those models, with values for validation to choose among.",
    )

    @classmethod
    def study_axes(cls, models: Sequence[str]) -> set[str]:
        """The keys of a grid that are not options of these models."""
        return set(cls.study_grid.model_fields)

    @property
    def searched(self) -> dict[str, list[Any]]:
        """The axes of its grid that are options."""
        shared = self.study_axes(self.models)
        return {axis: values for axis, values in (self.grid or {}).items() if axis not in shared}

    @model_serializer
    def _only_what_was_set(self) -> dict[str, Any]:
        """Dump only what was given. Read again, the defaults would override settings too."""
        return {
            key: value.model_dump(exclude_unset=True) if isinstance(value, Section) else value
            for key, value in self
            if key in self.model_fields_set
        } | {"models": list(map(_written, self.models))}

    @field_validator("grid")
    @classmethod
    def _check_grid(cls, grid: Axes | None, info: ValidationInfo) -> Axes | None:
        models = info.data.get("models", ())
        shared = cls.study_axes(models)
        for axis, model in product(sorted((grid or {}).keys() - shared), models):
            known = entry(model).options.model_fields
            if not (axis.isidentifier() if is_own(model_of(model)) else axis in known):
                advice = suggest(axis, [*sorted(shared), *known])
                raise ValueError(f"unknown key '{axis}', which is no option of {model}. {advice}")
        own = {axis: values for axis, values in (grid or {}).items() if axis in shared}
        return grid and grid | cls.study_grid.model_validate(own).model_dump(exclude_unset=True)

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for axis in self.options.keys() & self.searched.keys():
            raise ValueError(f"{axis} is both among `options` and in `grid`. Remove one")
        for name in self.models:
            _choices(name, {**getattr(name, "options", {}), **self.options}, self.searched)
        return self


def _choices(
    model: str, options: Mapping[str, Any], searched: Mapping[str, list[Any]]
) -> tuple[ModelSpec, list[Cell]]:
    """Each combination of the `searched` options as part of a cell, and the model at the first."""
    if math.prod(map(len, searched.values())) > _MOST_CHOICES:
        raise _OptionError(f"{model} has over {_MOST_CHOICES} combinations of options. List fewer")
    axes = sorted(searched)
    given = (dict(zip(axes, row, strict=True)) for row in product(*(searched[a] for a in axes)))
    try:
        specs = [ModelSpec(model_of(model), {**options, **own}).resolved() for own in given]
    except ValidationError as error:
        raise _OptionError(f"options of {model}: {' '.join(problems(error))}") from None
    cells: list[Cell] = [{OPTION + axis: spec.options[axis] for axis in axes} for spec in specs]
    if len(set(map(cell_name, cells))) < len(cells):
        raise _OptionError(f"the grid of {model} lists a value more than once. Remove the repeat")
    return specs[0], cells


def overridden(
    model: str,
    settings: dict[str, Any],
    overrides: Sequence[ModelOverride],
    kind: type[ModelOverride],
) -> tuple[ModelSpec, list[Cell], dict[str, Any]]:
    """Apply the overrides that name a model, in order, to its options and to `settings`.

    A variant starts from all that holds for its model, so the two differ only as it says. Its
    definition, read as an override of this `kind`, comes next, and then those that name it.
    """
    steps = [override for override in overrides if model_of(model) in override.models]
    if isinstance(model, Variant):
        steps += [_as_override(model, kind), *(o for o in overrides if model in o.models)]
    merged, options, searched = dict(settings), dict[str, Any](), dict[str, list[Any]]()
    for step in steps:
        options |= step.options
        searched = {k: v for k, v in searched.items() if k not in step.options} | step.searched
        for key, value in step.model_dump().items():
            if key == "grid" and value is not None:
                merged[key] = merged[key] | {k: value[k] for k in value if k not in step.searched}
            elif key not in ("models", "options") and (value is not None or key == "steps"):
                merged[key] = value  # only `steps: null` says something: it lifts the limit
    return *_choices(model, options, searched), merged


def _as_override(variant: Variant, kind: type[ModelOverride]) -> ModelOverride:
    try:
        own = kind(models=[variant.model], options=variant.options, grid=variant.grid)
    except ValidationError as error:
        raise _OptionError(f"the variant '{variant}': {' '.join(problems(error))}") from None
    if entry(variant).fits_itself and (idle := sorted(variant.grid.keys() - own.searched)):
        raise _OptionError(f"'{variant}' fits itself, so `grid.{idle[0]}` has no effect. Remove it")
    return own
