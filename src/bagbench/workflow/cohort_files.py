"""The cohorts of a run, and the paths of their slides' files."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

from bagbench.cohorts.find import asked_again, take_inventory, tile_cohort
from bagbench.cohorts.inventory import Inventory, Slide, Source
from bagbench.config.cohorts import Cohort
from bagbench.config.slides import Slides
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.workflow.jobs import File, Given
from bagbench.workflow.resources import megabytes

ENCODER = "encoder.safetensors"

_log = logging.getLogger(__name__)


class Cohorts:
    """Slides are looked for when first needed, as every job on a cluster plans again."""

    def __init__(self, study: Slides, root: str) -> None:
        self.study, self.root = study, root
        self.available = {cohort.name: cohort for cohort in study.cohorts if cohort.available}
        self.skipped = [cohort.name for cohort in study.cohorts if not cohort.available]
        self.inventory = cache(self._inventory)
        self.study_of = cache(lambda name: study.of(self[name]))
        self.seen: set[str] = set()  # those whose inventory has been taken
        pools: dict[object, Any] = {}
        self.tiles = cache(lambda name: tile_cohort(self[name], pools))

    def __getitem__(self, name: str) -> Cohort:
        if name not in self.available:
            raise InputError(f"no cohort named '{name}' has its `path` set.")
        return self.available[name]

    def owner(self, name: str) -> str:
        """The cohort whose bags it has: itself, unless it has `bags_of`."""
        return self[name].bags_of or name

    def folder(self, name: str) -> str:
        """Where its bags, pictures and patch labels lie, from the working directory."""
        return f"{self.root}/slides/{self.owner(name)}"

    def of_source(self, *sources: str) -> list[str]:
        """Those that make bags of their own."""
        return [n for n, c in self.available.items() if c.source in sources and not c.bags_of]

    @property
    def scanned(self) -> list[str]:
        return self.of_source("demo", "camelyon16", "camelyon17", "slides")

    def encoder(self, name: str) -> str:
        return f"slides/{name}/{ENCODER}" if self[name].encoder else ENCODER

    def _inventory(self, name: str) -> Inventory:
        owner, known = self.owner(name), tuple[str, ...]()
        if owner == name:
            generated = f"{self.root}/slides/{name}/generated"
            found = take_inventory(self[name], generated, lambda _: self.tiles(name))
        else:
            found = asked_again(self[name], self[owner], self.inventory(owner))
            known = self.inventory(owner).warnings
        for warning in (warning for warning in found.warnings if warning not in known):
            _log.warning("Warning, cohort '%s': %s", name, warning)
        self.seen.add(name)
        return found

    def file(self, name: str, source: Source) -> File:
        """One of a cohort's own files: the user's, or one that a job downloads or generates."""
        if source.md5:
            return f"./{source.path}"
        if self[name].source == "demo" and source.path.startswith(f"{self.root}/"):
            return source.path.removeprefix(f"{self.root}/")
        return Given(source.path)

    def is_borrowed(self, name: str, file: Source) -> bool:
        """Whether the slide's encode job fetches it, and deletes it afterwards."""
        return self[name].download == "discard" and file.md5 is not None

    def paths(
        self, name: str, folder: str, suffix: str, slides: list[Slide] | None = None
    ) -> list[str]:
        """Planning takes minutes for a job of thousands of outputs, so tiles give whole folders."""
        if self[name].of_tiles:
            return [f"slides/{self.owner(name)}/{folder}"]
        listed = self.inventory(name).slides if slides is None else slides
        owner = self.owner(name)
        return [f"slides/{owner}/{folder}/{encode(slide.id)}{suffix}" for slide in listed]

    def bags(self, name: str) -> list[str]:
        return self.paths(name, "bags", ".parquet")

    def truth(self, name: str) -> list[str]:
        outlined = [slide for slide in self.inventory(name).slides if slide.outline]
        labels = self.paths(name, "patch_labels", ".parquet", outlined)
        return labels + self.paths(name, "outlines", ".geojson", outlined)

    def scenery(self, name: str) -> list[str]:
        """What a slide's picture is drawn on."""
        pictured = self[name].source != "features"
        return self.paths(name, "thumbnails", ".jpg") * pictured + self.truth(name)

    def images(self, name: str) -> dict[str, Source]:
        """Those that stay on disk, by slide id."""
        slides = self.inventory(name).slides if self.owner(name) in self.scanned else ()
        return {s.id: s.file for s in slides if s.file and not self.is_borrowed(name, s.file)}

    def bag_megabytes(self, name: str) -> list[float]:
        """Of the bags that have been made so far."""
        folder = Path(self.folder(name), "bags")
        return _megabytes(folder, folder.stat().st_mtime_ns) if folder.exists() else []


@cache
def _megabytes(folder: Path, changed: int) -> list[float]:
    return megabytes(folder.glob("*.parquet"))
