"""Between wildcards and what the config names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from bagbench.io.errors import InputError, suggest

Choice = TypeVar("Choice")
Row = Mapping[str, Any]
"""The values that fill in the pattern of one input, spelled as paths have them."""


def one_of(names: Iterable[str]) -> str:
    """A wildcard's constraint that only these names meet."""
    return "|".join(map(re.escape, names)) or "(?!)"


def planned(choices: Mapping[str, Choice], name: str, kind: str) -> Choice:
    """Look a wildcard up in the plan; it is missing only from a path that the user typed."""
    if name not in choices:
        raise InputError(f"this config has no {kind} '{name}'. {suggest(name, choices)}")
    return choices[name]
