"""What figures and tables must know of a cohort, stored so that they need none of its files."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from bagbench.io.atomic import StrPath, write_text
from bagbench.io.formats import KEY, VERSIONS, check_stamp, stamp
from bagbench.report.words import in_scan_words
from bagbench.tasks import Task, task_of

BAG_COLUMNS = {"slide": "slide_id", "patient": "case_id"}  # what names a bag, by the `unit`


@dataclass(frozen=True)
class Facts:
    split: str  # how it was split, in words
    class_names: list[str]  # of the labels 0, 1, ...
    is_camelyon16: bool  # a complete, real copy: only then do published values compare
    kind: str = "classes"  # of the task
    column: str = "label"  # the user's name for the label, or for the time
    unit: str = "slide"  # what a bag is
    has_patients: bool = True
    has_positions: bool = True
    of_scans: bool = False
    region: int | None = None  # the slices of a bag, if scans are cut into runs
    groups: str = "groups"  # what splits keep whole, and intervals resample
    understood: Sequence[str] = ()  # `Inventory.interpretation`, under its stored name
    version: int = VERSIONS["measures"]  # of the measures that lie beside it

    @property
    def task(self) -> Task:
        return task_of({"task": {"kind": self.kind, "names": self.class_names}})

    @property
    def cases(self) -> str:
        return "patients" if self.has_patients else self.say("slides")

    @property
    def slides(self) -> str:
        """What the rows of `slides.csv` are."""
        return "runs" if self.region else self.say("slides")

    def say(self, text: str) -> str:
        return in_scan_words(text) if self.of_scans else text

    def write(self, path: StrPath) -> None:
        facts = {key: value for key, value in asdict(self).items() if key != "version"}
        write_text(path, json.dumps({**stamp("measures"), "facts": facts}, indent=1))

    @classmethod
    def read(cls, path: StrPath) -> Self:
        content = json.loads(Path(path).read_bytes())
        version = check_stamp(path, content.get(KEY), "measures")["version"]
        return cls(**content["facts"], version=version)
