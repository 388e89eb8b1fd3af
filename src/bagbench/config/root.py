"""The whole config, and how it is checked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from bagbench.config.gap import Gap
from bagbench.config.messages import problems
from bagbench.config.models import ModelName, WithVariants
from bagbench.config.section import Count, Distinct, FolderName, Names, NonNegative, Section
from bagbench.config.slides import Slides
from bagbench.config.synthetic import Synthetic
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError


class Fit(Section):
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto",
        description="Where models run; `auto` takes CUDA when there is a GPU. A job that was "
        "given one and cannot use it fails.",
    )
    cpu_models: Distinct[ModelName] = Field(
        [],
        description="Models whose jobs ask for no GPU. Those of `auto`, `scan`, `logistic` and "
        "`supervised` never do.",
    )
    tf32: bool = Field(
        False,
        description="Let a GPU round the inputs of float32 products and convolutions to 10 bits "
        "of mantissa, for speed.",
    )
    cells_per_job: Count = Field(
        1, description="Grid cells of a synthetic fit that train together in one job."
    )
    jobs_per_process: Count | None = Field(
        None,
        description="With 1, every job starts its own Python. Otherwise local jobs are forked from "
        "one that has the libraries loaded.",
    )
    threads: Count = Field(1, description="CPU threads per job that runs a model.")
    checkpoint_seconds: NonNegative = Field(
        300, description="How often a fit saves its state, to resume from if it is stopped."
    )


class Verify(Section):
    archive: str | None = Field(None, description="The archive that `verify` compares with.")
    tolerance: NonNegative = Field(0.01, description="The largest difference that is not listed.")
    whole: bool = Field(False, description="Fail also on a row that only one side has.")


class Export(Section):
    ids: Literal["pseudonyms", "keep"] = Field(
        "pseudonyms",
        description="What an archive calls your slides and patients. Public sources keep their "
        "ids.",
    )


class Leaderboard(Section):
    rivals: str | None = Field(
        None, description="A `leaderboard.zip`, whose models are ranked with this run's, untrained."
    )
    models: Distinct[ModelName] | None = Field(
        None,
        description="Train these alone: each on the sets that list it, or on all if none does.",
    )
    public: Names = Field(
        [], description="Paths of public data. Others can enter a cohort that reads only these."
    )
    sources: dict[str, Names] = Field(
        {}, description="Names for sources of data, each with cohorts that come from it."
    )


class Config(WithVariants):
    name: FolderName = Field("run", description="Outputs go under `results/<name>/`.")
    fit: Fit = Fit()
    synthetic: Synthetic | None = Field(None, description="The synthetic study; off if left out.")
    gap: Gap | None = Field(None, description="The gap benchmark; off if left out.")
    slides: Slides | None = Field(None, description="The slide study; off if left out.")

    # These say what to do with an archive, so they are no part of a run's resolved settings.
    export: Export = Field(Export(), exclude=True)
    verify: Verify = Field(Verify(), exclude=True)
    leaderboard: Leaderboard = Field(Leaderboard(), exclude=True)
    redraw: str | None = Field(
        None, exclude=True, description="An archive to draw from; its settings replace all others."
    )

    @model_validator(mode="after")
    def _check_studies(self) -> Self:
        if not (self.synthetic or self.gap or self.slides or self.redraw):
            raise ValueError(
                "no study is turned on. Add a `synthetic` or a `slides` section; "
                "`synthetic: {}` is the published experiment"
            )
        return self


def check_config(values: Mapping[str, Any], files: Sequence[StrPath] = ()) -> Config:
    """Validate the merged settings. `files` are where they came from."""
    for file in files:
        _refuse_repeated_keys(file)
    try:
        return Config.model_validate(dict(values))
    except ValidationError as error:
        source = ", ".join(map(str, files)) or "the config"
        raise InputError(
            "\n  ".join([f"Invalid settings in {source}:", *problems(error)])
        ) from None


def _refuse_repeated_keys(file: StrPath) -> None:
    """YAML keeps the last of two equal keys without a word, and the first is lost."""
    try:
        nodes = [yaml.compose(Path(file).read_bytes(), yaml.SafeLoader)]
    except yaml.YAMLError:
        return  # Snakemake has read it, so it is JSON that is not also YAML
    visited = set()
    while nodes:
        node = nodes.pop()
        if id(node) in visited:
            continue
        visited.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                name, line = str(key.value), key.start_mark.line + 1
                if name in lines:
                    raise InputError(
                        f"{file}: '{name}' is set on line {lines[name]} and again on line "
                        f"{line}. Merge the two."
                    )
                lines[name] = line
                nodes.append(value)
