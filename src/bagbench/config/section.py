"""The base of every group of settings, and the kinds of value that they share."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import InitErrorDetails

from bagbench.config.messages import wording
from bagbench.io.errors import suggest

_T = TypeVar("_T", bound=Hashable)
_INLINE = "optimiser"  # a field of a study, whose own keys the YAML has in its place


class Section(BaseModel):
    """Settings that refuse an unknown key, and name the nearest right one."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        """Report unknown keys together with the faults of the known ones."""
        if not isinstance(data, dict) or cls.model_config.get("extra") == "allow":
            return validate(data)
        # Snakemake hands on the nested values of --config as text.
        data = {k: None if v in ("null", "None") else v for k, v in data.items()}
        keys = cls.yaml_fields()
        refusals = (cls._refusal(str(k), v) for k, v in data.items() if k not in keys)
        faults = [_fault((), text) for text in refusals if text]
        known = {k: v for k, v in data.items() if k in cls.model_fields and k in keys}
        if _INLINE in cls.model_fields:
            known[_INLINE] = {k: v for k, v in data.items() if k in keys and k not in known}
        try:
            section = validate(known)
        except ValidationError as error:
            for fault in error.errors():
                field = cls.model_fields.get(str(fault["loc"][0])) if fault["loc"] else None
                faults.append(_fault(fault["loc"], wording(fault, field)))
        if faults:
            raise ValidationError.from_exception_data(cls.__name__, faults)
        return section

    @classmethod
    def _refusal(cls, key: str, value: Any) -> str | None:
        """The message for a key that this section does not have, or None to ignore the key."""
        return f"unknown key '{key}'. {suggest(key, cls.yaml_fields())}"

    @classmethod
    def yaml_fields(cls) -> dict[str, FieldInfo]:
        """The fields by their keys in the YAML, where an optimiser's stand among its study's."""
        fields: dict[str, FieldInfo] = {}
        for name, field in cls.model_fields.items():
            fields |= field.default.yaml_fields() if name == _INLINE else {name: field}
        return fields

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """A copy with `defaults` for the settings that were not given. They stay unset."""
        values = dict(self)
        for key, default in defaults.items():
            if isinstance(values[key], Section):
                values[key] = values[key].with_defaults(default)
            elif key not in self.model_fields_set:
                values[key] = default
        return cast(Self, type(self).model_construct(set(self.model_fields_set), **values))

    def without_unset(self, dumped: dict[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
        """Its dump, less those of the nested `keys` that were not given."""
        for key in keys.keys() & dumped.keys():
            if isinstance(inner := getattr(self, key), Section):
                inner.without_unset(dumped[key], keys[key])
            elif key not in self.model_fields_set:
                del dumped[key]
        return dumped


class Study(Section):
    """Settings with an `optimiser`, which are dumped flat, as the YAML has them."""

    @model_serializer(mode="wrap")
    def _dump(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for key, value in self._to_store(dump(self)).items():
            flat |= value if key == _INLINE else {key: value}
        return flat

    def _to_store(self, dumped: dict[str, Any]) -> dict[str, Any]:
        return dumped


def _fault(where: tuple[int | str, ...], text: str) -> InitErrorDetails:
    where = tuple(step for step in where if step != _INLINE)
    return {"type": "value_error", "loc": where, "input": None, "ctx": {"error": ValueError(text)}}


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _as_names(value: Any) -> Any:
    """One name may stand for a list of one; YAML turns `yes` and `true` into booleans."""
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [str(v).lower() if isinstance(v, bool) else v for v in values]


def _distinct(values: list[_T]) -> list[_T]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"lists {repeated[0]!r} more than once. Remove the repeat")
    return values


def _folder_name(name: str) -> str:
    plain = all(c in "._-" or unicodedata.category(c)[0] in "LMN" for c in name)  # M: vowel signs
    if not name or name[0] in ".-" or not plain:
        raise ValueError(
            f"{name!r} cannot name a folder. Use letters, digits, '_', '.' and '-', and start "
            "with a letter or digit"
        )
    return name


Integer = Annotated[int, BeforeValidator(_not_bool)]
Real = Annotated[float, BeforeValidator(_not_bool)]
Count = Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_not_bool)]
Steps = Annotated[int, Field(ge=1, le=100_000_000), BeforeValidator(_not_bool)]
Seed = Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(_not_bool)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_bool)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_not_bool)]
FolderName = Annotated[str, Field(max_length=100), AfterValidator(_folder_name)]
Names = Annotated[list[str], BeforeValidator(_as_names)]
DistinctNames = Annotated[Names, AfterValidator(_distinct)]
Distinct = Annotated[list[_T], AfterValidator(_distinct)]
