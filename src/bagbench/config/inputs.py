"""Settings of all the cohorts together, and what one inherits from another."""

from collections import Counter
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from bagbench.config.cohorts import OF_STUDY, QUESTION, Cohort
from bagbench.config.columns import LABEL_ROLES
from bagbench.config.encoding import Encoder, Tiling
from bagbench.config.protocols import RECOMMENDED_TILING
from bagbench.config.section import NonNegative, Section
from bagbench.io.errors import suggest

# What a cohort with `bags_of` may set for itself. All else decides the bags, so it is inherited.
_OWN = (
    *(*QUESTION, *OF_STUDY, "name", "bags_of", "unit", "splits", "group_by"),
    *("skip_missing_slides", "paper_exhibits", "partly_outlined", "protocol"),
    "allow_unlike_features",
)
_NO_OUTLINES = ("annotations", None)  # it may also do without its owner's outlines
_NEAR_SIZE = 1.15  # 224 and 256 pixels are both usual for the named encoders


def inherited(cohorts: Any) -> Any:
    """Fill in each unvalidated cohort that has `bags_of` with the settings of the one it names.

    A cohort with another label column or task does not inherit the settings about labels.
    """
    if not isinstance(cohorts, list):
        return cohorts
    earlier: dict[str, dict[str, Any]] = {}
    filled = []
    for cohort in cohorts:
        if isinstance(cohort, dict) and cohort.get("bags_of") not in (None, "null", "None"):
            if (name := str(cohort["bags_of"])) not in earlier:
                raise ValueError(
                    f"`bags_of: {name}` names no earlier cohort. {suggest(name, earlier)}"
                )
            base, own = dict(earlier[name]), cohort.get("columns") or {}
            columns = base.get("columns") or {}
            if isinstance(own, dict) and isinstance(columns, dict):
                task = cohort.get("task", base.get("task")) or "classes"
                if own.keys() & LABEL_ROLES or task != (base.get("task") or "classes"):
                    about = ("positive", "negative", "missing_values", "real_values")
                    base = {k: v for k, v in base.items() if k not in about}
                    columns = {k: v for k, v in columns.items() if k not in LABEL_ROLES}
                own = columns | own
            base.pop("paper_exhibits", None)
            cohort = base | cohort | {"columns": own, "bags_of": base.get("bags_of") or name}
        if isinstance(cohort, dict):
            earlier[str(cohort.get("name"))] = cohort
        filled.append(cohort)
    return filled


class SlideInputs(Section):
    """The settings that `snakemake features` needs."""

    cohorts: list[Cohort] = Field(min_length=1, description="The sets of slides to study.")
    skip_bad_slides: bool = Field(
        False, description="Train without the slides that could not be read, and list them."
    )
    encoder: Encoder = Field(Encoder(), description="The network that turns patches into features.")
    tiling: Tiling = Field(Tiling(), description="How tissue is found and cut into patches.")
    tumour_fraction: NonNegative = Field(
        0.0, lt=1, description="A patch is positive when more than this share of it is tumour."
    )

    def encoder_of(self, cohort: Cohort) -> Encoder:
        return cohort.encoder or self.encoder

    def tiling_of(self, cohort: Cohort) -> Tiling:
        """The cohort's own keys win, then the study's, its encoder's and its protocol's.

        Only the first two count as set.
        """
        given = self.tiling.model_dump(exclude_unset=True)
        if cohort.tiling:
            given |= cohort.tiling.model_dump(exclude_unset=True)
        defaults = {} if cohort.is_published else dict(RECOMMENDED_TILING)
        if card := self.encoder_of(cohort).card:
            defaults |= {"size": card.size, "mpp": card.mpp}
        return Tiling(**given).with_defaults(defaults)

    @field_validator("cohorts", mode="before")
    @classmethod
    def _inherit(cls, cohorts: Any) -> Any:
        return inherited(cohorts)

    @model_validator(mode="after")
    def _check_owners(self) -> Self:
        cohorts = {cohort.name: cohort for cohort in self.cohorts}
        for cohort in self.cohorts:
            owner = cohorts[cohort.bags_of or cohort.name]
            changed = {k: value for k, value in cohort if value != getattr(owner, k, None)}
            if fixed := [k for k, v in changed.items() if k not in _OWN and (k, v) != _NO_OUTLINES]:
                raise ValueError(
                    f"the cohort '{cohort.name}' has the bags of '{owner.name}', so it cannot have "
                    f"another `{fixed[0]}`. Remove that, or remove `bags_of`"
                )
            asks = changed.keys() & QUESTION
            if asks and "labels" not in asks and not cohort.takes_any_task:
                raise ValueError(
                    f"the cohort '{cohort.name}' asks another question of {cohort.source} bags. "
                    "Give it a table of its own as `labels`"
                )
        return self

    @model_validator(mode="after")
    def _check_scales(self) -> Self:
        """A named encoder resizes its patches, so `size` alone changes the scale that it sees."""
        for cohort in self.cohorts:
            encoder, tiling = self.encoder_of(cohort), self.tiling_of(cohort)
            if not (cohort.is_scanned and encoder.card) or "mpp" in tiling.model_fields_set:
                continue
            microns = encoder.card.size * encoder.card.mpp
            if not 1 / _NEAR_SIZE < tiling.size / encoder.card.size < _NEAR_SIZE:
                raise ValueError(
                    f"{encoder.name} is meant for patches of {microns:g} µm, and `tiling.size: "
                    f"{tiling.size}` gives the cohort '{cohort.name}' {tiling.size * tiling.mpp:g} "
                    f"µm. Remove `size`, or give `tiling.mpp` too: {microns / tiling.size:.3g} "
                    f"for {microns:g} µm, or {tiling.mpp:g} if you mean the other"
                )
        return self

    @model_validator(mode="after")
    def _check_cohort_names(self) -> Self:
        for name, count in Counter(cohort.name.casefold() for cohort in self.cohorts).items():
            if count > 1:
                raise ValueError(f"{count} cohorts are named '{name}'. Give each its own name")
        return self
