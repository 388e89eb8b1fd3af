"""What figures and tables must know of a cohort, stored so that they need none of its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from bagbench.atomic import StrPath, write_text
from bagbench.formats import KEY, check_stamp, stamp


@dataclass(frozen=True)
class Facts:
    split: str  # how it was split, in words
    class_names: list[str]  # negative and positive
    is_camelyon16: bool  # a complete, real copy: only then do published values compare

    def write(self, path: StrPath) -> None:
        write_text(path, json.dumps({**stamp("measures"), "facts": asdict(self)}, indent=1))

    @classmethod
    def read(cls, path: StrPath) -> Self:
        content = json.loads(Path(path).read_bytes())
        check_stamp(path, content.get(KEY), "measures")
        return cls(**content["facts"])
