"""Settings that name models: the parts that both studies share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, Field, ValidationError, model_serializer, model_validator

from bagbench.config.messages import problems
from bagbench.config.registry import ModelSpec, entry
from bagbench.config.section import Distinct, Section
from bagbench.io.errors import InputError
from bagbench.io.names import Cell


def _known(name: str) -> str:
    if name == "bayes":
        raise ValueError("the Bayes estimator is always scored. Remove 'bayes' from the list")
    try:
        entry(name)
    except InputError as error:
        raise ValueError(str(error)) from None
    return name


ModelName = Annotated[str, AfterValidator(_known)]


Protocol = TypeVar("Protocol", bound=Section)


@dataclass(frozen=True)
class Training(Generic[Protocol]):
    """How one model is built and trained, once the overrides are applied."""

    spec: ModelSpec
    protocol: Protocol
    cells: list[Cell]


class ModelOverride(Section):
    """Other settings for named models. Each study adds its own budgets and grid."""

    models: Distinct[ModelName] = Field(min_length=1, description="The models that it applies to.")
    options: dict[str, Any] = Field({}, description="Options of those models.")

    @model_serializer
    def _only_what_was_set(self) -> dict[str, Any]:
        """Dump only what was given. Read again, the defaults would override settings too."""
        return {
            key: value.model_dump(exclude_unset=True) if isinstance(value, Section) else value
            for key, value in self
            if key in self.model_fields_set
        }

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for name in self.models:
            try:
                ModelSpec(name, self.options).resolved()
            except ValidationError as error:
                raise ValueError(f"options of {name}: {' '.join(problems(error))}") from None
        return self


def overridden(
    model: str, settings: dict[str, Any], overrides: Sequence[ModelOverride]
) -> tuple[ModelSpec, dict[str, Any]]:
    """Apply the overrides that name a model, in order, to its options and to `settings`."""
    merged = {**settings, "options": {}}
    for override in overrides:
        if model in override.models:
            for key, value in override.model_dump().items():
                if key == "models":
                    continue
                if isinstance(value, dict):
                    merged[key] = {**merged[key], **value}
                elif value is not None or key in _NULLABLE:
                    merged[key] = value
    return ModelSpec(model, merged.pop("options")).resolved(), merged


_NULLABLE = {"steps"}  # elsewhere in an override, null means "as for the other models"
