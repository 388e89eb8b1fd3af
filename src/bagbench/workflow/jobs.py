"""A plan's parts. A stage is what one rule does, and a job is one use of a stage."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

from bagbench.io.errors import InputError, suggest
from bagbench.workflow.resources import Estimate

Choice = TypeVar("Choice")

# What a wildcard may be, where a stage does not say. Any other is one step of a path.
WILDCARDS = {
    "study": r"synthetic|gap/[^/]+",
    "fold": r"\d+(?:_size\d+)?",  # a fold, or a subset of its training patients
    **dict.fromkeys(("seed", "r"), r"\d+"),
    **dict.fromkeys(("cohort", "slide", "model", "source", "dataset", "shard", "array"), "[^/]+"),
}


@dataclass(frozen=True)
class Given:
    """A file of the user's. It counts by its content, wherever it lies and whatever its date."""

    path: str


File = str | Given
"""Text is the path of another job's output: under `results/<name>/`, unless it starts with `./`."""


@dataclass(frozen=True)
class Needs:
    """What a job reads. Its results follow from its stage's version, `inputs` and `params`."""

    inputs: Mapping[str, File | Sequence[File]] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    hints: Mapping[str, Any] = field(default_factory=dict)  # params that decide no result
    implied: Sequence[str] = ()  # must exist, but one of the inputs vouches for their content
    members: Sequence["Job"] = ()  # small jobs, of which it does those that are due in one process
    estimate: Callable[[], Estimate] | None = None
    # Whether outputs whose record predates keys, or that have none, are what it would make now;
    # or, as text, why they were wrong.
    adopts: Callable[[Mapping[str, Any] | None], bool | str] | None = None
    # For outputs of the stage's previous version: True if they are still right, as text why they
    # are not, or None if that cannot be told yet.
    keeps: Callable[[], Literal[True] | str | None] | None = None

    @property
    def files(self) -> list[File]:
        lists = ([f] if isinstance(f, str | Given) else f for f in self.inputs.values())
        return [file for files in lists for file in files]


class Runs(Enum):
    LOCALLY = auto()  # where Snakemake does: it takes seconds, or needs the network
    ANYWHERE = auto()  # with the profile's default resources
    SIZED = auto()  # with the memory and time of its estimate
    BY_OWN_RULE = auto()  # as every job that runs a model does


@dataclass(frozen=True, eq=False)
class Stage:
    name: str  # its rule's
    version: int  # raise it when a change to the code changes the results
    outputs: Mapping[str, str | Sequence[str]]  # with wildcards; a folder's ends in a slash
    log: str  # under logs/, without a suffix; its record and its benchmark are named alike
    needs: Callable[..., Needs]  # takes the wildcards
    script: str  # in scripts/
    runs: Runs = Runs.LOCALLY
    where: Mapping[str, str] = field(default_factory=dict)  # what wildcards may be

    @cached_property
    def patterns(self) -> list[str]:
        lists = ([p] if isinstance(p, str) else p for p in self.outputs.values())
        return [pattern.rstrip("/") for patterns in lists for pattern in patterns]

    @cached_property
    def constraints(self) -> dict[str, str]:
        names = re.findall(r"\{(\w+)\}", "".join(self.patterns))
        return {name: {**WILDCARDS, **self.where}.get(name, "[^/]+") for name in names}

    def match(self, path: str) -> dict[str, str] | None:
        """The wildcards with which this stage makes `path`, if it does."""
        if not self.constraints:
            return {} if path in self._files else None
        found = next(filter(None, (regex.fullmatch(path) for regex in self._regexes)), None)
        return None if found is None else found.groupdict()

    @cached_property
    def _files(self) -> frozenset[str]:
        return frozenset(self.patterns)

    @cached_property
    def _regexes(self) -> list[re.Pattern[str]]:
        def group(wildcard: re.Match[str]) -> str:
            return f"(?P<{wildcard[1]}>{self.constraints[wildcard[1]]})"

        return [re.compile(re.sub(r"\\\{(\w+)\\\}", group, re.escape(p))) for p in self.patterns]


@dataclass(frozen=True)
class Job:
    stage: Stage
    values: tuple[tuple[str, str], ...]  # of the wildcards

    @classmethod
    def of(cls, stage: Stage, wildcards: Mapping[str, str]) -> "Job":
        return cls(stage, tuple((name, wildcards[name]) for name in stage.constraints))

    @property
    def name(self) -> str:
        return self.stage.log.format_map(dict(self.values))

    @property
    def outputs(self) -> list[str]:
        return [pattern.format_map(dict(self.values)) for pattern in self.stage.patterns]

    def key(self, needs: Needs, version: int | None = None) -> str:
        """Stands for all that decides the results, but for the content of the inputs."""
        names = [file if isinstance(file, str) else None for file in needs.files]
        text = json.dumps([version or self.stage.version, names, needs.params], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:24]


LOCALLY, ANYWHERE, SIZED, BY_OWN_RULE = Runs


def stage(
    version: int,
    runs: Runs,
    log: str = "",
    where: Callable[[Any], Mapping[str, str]] = lambda _: {},
    script: str = "",
    filed_as: str = "",
    **outputs: str | Sequence[str],
) -> Callable[[Callable[..., Needs]], "cached_property[Stage]"]:
    """Make a method that gives a job's `Needs` into the stage of the same name.

    Its script, and the folder of its logs and records, have that name too unless they are given.
    """

    def declare(method: Callable[..., Needs]) -> "cached_property[Stage]":
        name = method.__name__
        named = partial(Stage, name, version, outputs, f"{filed_as or name}/{log}".rstrip("/"))
        return cached_property(
            lambda owner: named(partial(method, owner), script or name, runs, where(owner))
        )

    return declare


def for_cohort(base: Stage, cohort: str, **outputs: str | Sequence[str]) -> Stage:
    """A stage of its own for one cohort, since a rule's outputs cannot depend on a wildcard."""
    needs, log = partial(base.needs, cohort), f"{base.name}/{cohort}"
    return replace(base, name=f"{base.name}_{cohort}", outputs=outputs, log=log, needs=needs)


def stages_of(owner: object) -> list[Stage]:
    """Those of its methods that were declared with outputs."""
    members = (getattr(owner, name) for name in dir(type(owner)) if _is_stage(owner, name))
    return [member for member in members if member.outputs]


def _is_stage(owner: object, name: str) -> bool:
    member = getattr(type(owner), name)
    return isinstance(member, cached_property) and member.func.__module__ == __name__


def one_of(names: Iterable[str]) -> str:
    """A wildcard's constraint that only these names meet."""
    return "|".join(map(re.escape, names)) or "(?!)"


def planned(choices: Mapping[str, Choice], name: str, kind: str) -> Choice:
    """Look a wildcard up in the plan; it is missing only from a path that the user typed."""
    if name not in choices:
        raise InputError(f"this config has no {kind} '{name}'. {suggest(name, choices)}")
    return choices[name]
