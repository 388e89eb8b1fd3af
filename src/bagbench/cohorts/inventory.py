"""What is known of a cohort before any slide is opened."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bagbench.io.sources import Source as Source
from bagbench.tasks import Task
from bagbench.tasks.classes import TwoClasses

if TYPE_CHECKING:
    from bagbench.cohorts.scans.cohort import Scans

LESIONS = TwoClasses(("normal", "tumour"))


@dataclass(frozen=True)
class Slide:
    id: str
    case_id: str
    label: float | None = None  # a class's index, a number, or 1 for an event; None if unlabelled
    file: Source | None = None  # None when it is missing
    outline: Source | None = None  # outlines, or labels of imported patches
    partly_outlined: bool = False
    part: str | None = None  # train, val or test, where the cohort has an official split
    mpp: float | None = None  # as the user states it
    columns: Mapping[str, str] = field(default_factory=dict)  # the label table's other columns
    note: str = ""
    fault: str = ""  # why it gives no bag, though it has files
    time: float | None = None  # to the event or to censoring
    mask: Source | None = None  # the user's own, of its tissue
    origin: tuple[float, float] | None = None  # of the scanned area, as the label table states it


@dataclass(frozen=True)
class Inventory:
    slides: tuple[Slide, ...]  # those with a file, by id
    task: Task
    missing: tuple[Slide, ...] = ()
    idle: tuple[Slide, ...] = ()  # in the table, with neither a label nor a file
    column: str = "label"  # the table's own name for the label, or for the time
    headers: Mapping[str, str] = field(default_factory=dict)  # of the column that has each role
    has_patients: bool = True  # if not, each slide counts as a patient
    caseless: frozenset[str] = frozenset()  # the slides whose patient is not given
    unlisted: frozenset[str] = frozenset()  # bags of another cohort that its own table leaves out
    has_positions: bool = True
    has_order: bool = True  # a table's rows have none, unless a column gives their positions
    positive_is_guessed: bool = False  # whether nothing says which class is positive
    benchmark: str | None = None  # "camelyon16" or "camelyon17", for a complete copy
    label_files: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    interpretation: tuple[str, ...] = ()  # sentences on how its files were read
    features: tuple[str, ...] = ()  # their names, in a table of instances
    digest: str = ""  # of all in such a table that decides the bags, which no label does
    of_scans: bool = False  # whether each bag is a row of slices
    is_split: bool = False  # whether its files are the parts of a split
    scans: "Scans | None" = None  # those that the bags are cut from, for `source: volumes`

    @cached_property
    def by_id(self) -> dict[str, Slide]:
        return {slide.id: slide for slide in self.slides}

    @cached_property
    def labelled(self) -> list[Slide]:
        return [slide for slide in self.slides if slide.label is not None]

    def groups(self, column: str) -> dict[str, str]:
        """Each labelled slide's value in the cohort's `group_by` column."""
        if column in ("case_id", "slide_id"):
            return {s.id: s.case_id if column == "case_id" else s.id for s in self.labelled}
        return {slide.id: slide.columns[column] for slide in self.labelled}
