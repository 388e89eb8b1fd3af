"""The error that users see."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_EXAMPLES, _LINES, _LINE_LENGTH = 3, 40, 700


class InputError(Exception):
    """Something that the user can put right.

    The message names the file or setting, the cause and the fix. The workflow prints it without a
    traceback, so a fault in bagbench itself must never be raised as one.
    """


def suggest(word: str, choices: Iterable[str]) -> str:
    """Name the choice nearest to a mistyped word, or list them all when none is near."""
    known = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), known, n=1, cutoff=0.5):
        return f"Did you mean '{known[nearest[0]]}'?"
    return f"Choose from: {', '.join(known.values())}." if known else "Remove it."


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of a list that may be long."""
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")


def refuse_all(title: str, problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n  ".join([f"{title}:", *dict.fromkeys(problems)])) from None


@contextmanager
def gathering(title: str, problems: list[str]) -> Iterator[None]:
    """End a block with one error for all its `problems`, and for whatever stopped it early."""
    try:
        yield
    except InputError as error:
        if not problems:
            raise
        problems.append(str(error))
    refuse_all(title, problems)


def abridged(message: str) -> str:
    """A message with a few examples of each kind of fault. A long line keeps both its ends."""
    kinds, lines = Counter[str](), []
    for line in message.splitlines():
        words = re.sub(r"'[^']*'|\S*[\d/_.]\w\S*|\d|^\s+\S+:", "", line).split()
        kinds[kind := " ".join(words[:3] + words[-3:])] += 1
        if kinds[kind] <= _EXAMPLES or not line.startswith(" "):
            half = _LINE_LENGTH // 2
            lines.append(line if len(line) <= _LINE_LENGTH else f"{line[:half]} … {line[-half:]}")
    left = len(message.splitlines()) - len(lines[:_LINES])
    return "\n".join(lines[:_LINES]) + (f"\n  … and {left} more." if left else "")
