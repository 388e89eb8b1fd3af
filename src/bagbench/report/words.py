"""Counts and lists as a sentence has them."""

import re
from collections.abc import Sequence

_OF_SCANS = {"slide": "scan", "slides": "scans", "patch": "slice", "patches": "slices"}
_WORD_OR_NAME = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|[\w./]*/[\w./]*|\w+")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def in_a_sentence(name: str) -> str:
    """A model's or a metric's name, where it is not the first word."""
    return re.sub("^(Chosen|Logistic|Ridge|Macro)", lambda word: word[0].lower(), name)


def in_scan_words(text: str) -> str:
    """With scans for slides, and slices for patches. Quoted names and paths stay as they are."""

    def word(found: re.Match[str]) -> str:
        new = _OF_SCANS.get(found[0].lower(), found[0])
        return new.capitalize() if found[0].istitle() and new != found[0] else new

    return _WORD_OR_NAME.sub(word, text)
