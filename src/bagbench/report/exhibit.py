"""What a run shows: each study lists its figures and tables, in chapters of `index.html`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

SUFFIXES = {"figure": (".pdf", ".png", ".csv"), "table": (".csv", ".md", ".tex"), "text": (".txt",)}


@dataclass(frozen=True)
class Exhibit:
    """A figure, a table or a text, and how it is made from stored results.

    A figure's function takes its outputs, a table's returns the numbers and their form for
    people, and a text's returns its paragraphs. All take `inputs` and `arguments` by keyword.
    The function is given by name, so that
    planning imports no plotting library; there is none if the exhibit has a rule of its own.
    """

    stem: str  # its path under results/<name>/, in figures/, tables/ or texts/, without a suffix
    title: str
    caption: str
    function: str = ""  # under bagbench.studies
    inputs: Mapping[str, str | Sequence[str]] = field(default_factory=dict)  # under results/<name>/
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.stem.partition("s/")[0]

    @property
    def files(self) -> list[str]:
        return [self.stem + suffix for suffix in SUFFIXES[self.kind]]


@dataclass(frozen=True)
class Chapter:
    """A part of `index.html`, and the named targets that make it."""

    title: str
    targets: tuple[str, ...]  # among all, synthetic, slides, features and predict
    notes: list[str] = field(default_factory=list)  # paragraphs of plain text
    exhibits: list[Exhibit] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # other outputs, under results/<name>/
    leads: bool = False  # whether it opens the page, above the contents


def within(folder: str, *files: str) -> dict[str, str]:
    """Inputs that lie in one folder, each named after its file."""
    return {file.partition(".")[0]: f"{folder}/{file}" for file in files}


def reduced_run(shortfalls: Sequence[str]) -> str:
    """The sentence that marks a budget below the published one."""
    return f"Reduced run: {'; '.join(shortfalls)}." if shortfalls else ""
