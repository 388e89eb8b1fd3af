"""The settings that say which column of a cohort's tables holds what."""

from pydantic import Field

from bagbench.config.section import DistinctNames, Names, Section

MAX_TIMES = 10  # columns under `columns.time`
LABEL_ROLES = ("label", "time", "event", "censored")
_ROLES = {"slide_id", "case_id", "label", "event", "censored", "mpp"}


class Columns(Section):
    """The names of a table's columns, where they are not the usual ones."""

    slide_id: str | None = Field(None, description="The slide's id or file name.")
    case_id: str | None = Field(
        None, description="The patient; or `slide_id`, if each slide is of another patient."
    )
    label: str | None = Field(None, description="The class or the number.")
    time: Names = Field(
        [],
        max_length=MAX_TIMES,
        description="For survival, the time to the event or censoring. Of a list, the first that "
        "is filled in.",
    )
    event: str | None = Field(None, description="A column in which 1 is the event, such as death.")
    censored: str | None = Field(None, description="In place of `event`: 1 is no event.")
    mpp: str | None = Field(None, description="The scan's µm per pixel.")
    site: str | None = Field(
        None, description="The hospital; if unset, from a usual column name or a TCGA barcode."
    )
    covariates: DistinctNames = Field(
        [], description="What is known without the image, such as age and stage."
    )
    subgroups: DistinctNames = Field([], description="Columns within whose levels to score too.")
    position: str | None = Field(
        None, description="In a table of instances, a slice's place in its scan."
    )
    instance_label: str | None = Field(
        None, description="In a table of instances, whether the instance itself is positive."
    )
    features: Names = Field([], description="In a table of instances, exactly these are features.")
    ignore: Names = Field([], description="In a table of instances, these are no features.")

    @property
    def clinical(self) -> list[str]:
        """The given names of what else is known of a patient."""
        return [*filter(None, [self.site]), *self.covariates, *self.subgroups]

    @property
    def named(self) -> dict[str, str]:
        """The given names of ids, labels and scale, by role. The times' are `time`, `time[1]`, …"""
        times = {f"time[{i}]" if i else "time": name for i, name in enumerate(self.time)}
        return self.model_dump(include=_ROLES, exclude_none=True) | times
