"""Counts and lists as a sentence has them."""

import re
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def in_a_sentence(name: str) -> str:
    """A model's or a metric's name, where it is not the first word."""
    return re.sub("^(Chosen|Logistic|Ridge|Macro)", lambda word: word[0].lower(), name)
