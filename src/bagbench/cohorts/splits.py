"""The four kinds of split. None divides a group of slides, which by default is a patient."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from bagbench.config.slides import Split
from bagbench.io.errors import InputError
from bagbench.tasks import Task, task_of

PARTS = ("train", "val", "test")
_TRIES = 100  # a group such as a hospital can hold several classes, so one shuffle may miss a class


class Member(NamedTuple):
    slide_id: str
    case_id: str
    group: str
    label: float
    official: str | None = None  # "train" or "test"
    time: float | None = None


Fold = dict[str, list[Member]]
"""The slides of each part."""


@dataclass(frozen=True)
class Recipe:
    """All that decides one fold, beside the slides."""

    cohort: str
    settings: Split
    index: int
    k: int | None = None  # the number of folds, for k-fold
    given: Mapping[str, Sequence[str]] | None = None  # the ids of each part, from a user's file
    unit: str = "patients"  # what the groups are called
    task: Task = field(kw_only=True)
    ignores_names: bool = False  # whether it is the same whichever class is named first
    folds_setting: str = "slides.folds"  # for messages alone, so it is not stored

    @classmethod
    def restored(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{**values, "settings": Split(**values["settings"]), "task": task_of(values)})

    def stored(self) -> dict[str, Any]:
        values = {key: value for key, value in vars(self).items() if key != "folds_setting"}
        return values | {"settings": self.settings.model_dump(), "task": self.task.stored()}

    def fold(self, members: Sequence[Member]) -> Fold:
        """Split the slides, or say why a part would lack a class."""
        fold = self.listed(members)
        settings, generator = self.settings, np.random.default_rng([self.settings.seed, self.index])
        val_share = settings.val
        if fold is None:
            self._require_groups(members, max(len(PARTS), self.k or 0))
            if self.k:
                test = self._dealt(members, self.k)[self.index]
            else:
                test = self._drawn(members, settings.test, generator, spare=2)
            val_share /= 1 - (1 / self.k if self.k else settings.test)
            fold = {"val": []}
            fold["train"], fold["test"] = _divided(members, test)
        elif settings.overlap == "drop":
            last = {member.group: part for part in PARTS for member in fold[part]}
            fold = {part: [m for m in fold[part] if last[m.group] == part] for part in PARTS}
        if not fold["val"]:
            fold["train"], fold["val"] = self._with_validation(fold["train"], val_share, generator)
        self._require_classes(fold)
        return fold

    def subset(self, train: Sequence[Member], size: int) -> list[Member]:
        """The slides of `size` training patients, in the strata's shares. Sizes are nested."""
        patients = [member._replace(group=member.case_id) for member in train]
        strata = self._strata(patients, np.random.default_rng([self.settings.seed, self.index, 1]))
        turns = {case: rank / len(s) for s in strata for rank, case in enumerate(s)}
        chosen = set(sorted(turns, key=turns.__getitem__)[:size])
        kept = [member for member in train if member.case_id in chosen]
        if size < 2 or not self._is_whole(kept):
            raise InputError(
                f"slides.sizes: {size} patients of the cohort '{self.cohort}' are too few to hold "
                "every class. Remove that size."
            )
        return kept

    def listed(self, members: Sequence[Member]) -> Fold | None:
        """The parts as a file or the challenge gives them, if the split is of such a kind."""
        if self.given is not None:
            ids = {part: set(self.given[part]) for part in PARTS}
            return {part: [m for m in members if m.slide_id in ids[part]] for part in PARTS}
        if self.settings.kind != "official":
            return None
        if not any(member.official == "test" for member in members):
            raise InputError(
                f"the cohort '{self.cohort}' has no official test set. Set slides.split.kind to "
                "'draws' or 'kfold', or give the cohort its own `splits`."
            )
        return {part: [m for m in members if m.official == part] for part in PARTS}

    def _with_validation(
        self, rest: list[Member], share: float, generator: np.random.Generator
    ) -> tuple[list[Member], list[Member]]:
        """The first draw that leaves both parts whole.

        A share of the hospitals may hold few of the patients. So of groups larger than patients,
        the `recommended` protocol takes the draw that comes nearest to the share of every label.
        """
        draws = (_divided(rest, self._drawn(rest, share, generator, 1)) for _ in range(_TRIES))
        first = next(draws)
        whole = (parts for parts in chain([first], draws) if all(map(self._is_whole, parts)))
        if not self.ignores_names or len({m.group for m in rest}) >= len({m.case_id for m in rest}):
            return next(whole, first)

        def counted(part: list[Member]) -> Counter[float]:
            return Counter(member.label if self.task.names else 0 for member in part)

        def miss(parts: tuple[list[Member], list[Member]]) -> float:
            drawn = counted(parts[1])
            return max(abs(drawn[label] / count - share) for label, count in total.items())

        total = counted(rest)
        return min(whole, key=miss, default=first)

    def _dealt(self, members: Sequence[Member], k: int) -> list[set[str]]:
        """The groups that each of k folds tests."""
        generator = np.random.default_rng(self.settings.seed)
        for _ in range(_TRIES):
            groups = [group for stratum in self._strata(members, generator) for group in stratum]
            tests = [set(groups[index::k]) for index in range(k)]
            if all(self._is_whole(_divided(members, test)[1]) for test in tests):
                break
        return tests

    def _is_whole(self, part: Sequence[Member]) -> bool:
        return set(self.task.required) <= {member.label for member in part}

    def _require_groups(self, members: Sequence[Member], needed: int) -> None:
        for name, count in count_groups(members, self.task).items():
            if count < needed:
                fewer = len(PARTS) <= count
                raise InputError(
                    f"the cohort '{self.cohort}' has {name} slides from only {count} "
                    f"{self.unit}, and needs {needed}: "
                    + (
                        f"one to test each of {self.k} folds. Set {self.folds_setting} to {count} "
                        "or fewer."
                        if fewer
                        else "training, validation and every test set need their own, however few "
                        "the folds. Add slides of that class."
                    )
                )

    def _require_classes(self, fold: Fold) -> None:
        for part in PARTS:
            held = {member.label for member in fold[part]}
            lacking = [f"'{self.task.names[c]}'" for c in self.task.required if c not in held]
            for name in lacking if held else lacking or ["labelled"]:
                fix = "Correct its split file" if self.given else f"Change {self.folds_setting}"
                raise InputError(
                    f"the cohort '{self.cohort}' has no {name} slide in the "
                    f"{part} part of fold {self.index}, since too few {self.unit} have one. {fix}, "
                    "or add slides of that class."
                )

    def _strata(self, members: Sequence[Member], generator: np.random.Generator) -> list[list[str]]:
        """The task's strata of groups, each shuffled."""
        labels = defaultdict(set)
        for member in members:
            labels[member.group].add(member.label)
        strata = self.task.strata(labels)
        if self.ignores_names:
            strata.sort(key=lambda groups: (len(groups), groups))
        return [[s[i] for i in generator.permutation(len(s))] for s in strata]

    def _drawn(
        self, members: Sequence[Member], share: float, generator: np.random.Generator, spare: int
    ) -> set[str]:
        """A share of each stratum's groups: at least one, if that leaves `spare` for others."""
        drawn: set[str] = set()
        for stratum in self._strata(members, generator):
            count = min(max(1, round(share * len(stratum))), len(stratum) - spare)
            drawn.update(stratum[: max(0, count)])
        return drawn


def count_groups(members: Sequence[Member], task: Task) -> dict[str, int]:
    """How many groups hold each label that every part needs, by its name in a message."""
    kinds = {f"'{task.names[label]}'": [label] for label in task.required}
    return {
        name: len({member.group for member in members if not labels or member.label in labels})
        for name, labels in (kinds or {"labelled": []}).items()
    }


def shared_groups(fold: Fold) -> set[str]:
    """The groups that lie in more than one part."""
    train, val, test = ({member.group for member in fold[part]} for part in PARTS)
    return (train & val) | (train & test) | (val & test)


def _divided(members: Sequence[Member], groups: set[str]) -> tuple[list[Member], list[Member]]:
    """The slides outside `groups`, and those inside."""
    return [m for m in members if m.group not in groups], [m for m in members if m.group in groups]
