"""The words in which a paper's claim is judged."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

REDUCED = "the reduced budget"  # as the scope of a verdict


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "does not hold"
    UNDECIDED = "not decided"
    NOT_RUN = "not run at this scale"

    @classmethod
    def of(cls, holds: bool) -> "Verdict":
        return cls.HOLDS if holds else cls.FAILS

    @classmethod
    def of_lead(cls, lead: Mapping[Any, Any]) -> "Verdict":
        """A paired difference decides only if its interval excludes 0 and every seed agrees."""
        if lead["low"] > 0 and lead["lowest_seed"] > 0:
            return cls.HOLDS
        return cls.FAILS if lead["high"] < 0 and lead["highest_seed"] < 0 else cls.UNDECIDED

    def only_for(self, scope: str) -> str:
        """The verdict on a part of what the claim is about."""
        return f"{self} for {scope}"

    @classmethod
    def read(cls, text: str) -> "tuple[Verdict, str]":
        """A stored verdict, and the scope that it is limited to, if any."""
        verdict, _, scope = text.partition(" for ")
        return cls(verdict), scope


def without_budget(verdict: str) -> str:
    return re.sub(f" (for|and) {REDUCED}$", "", verdict)
