"""The cohorts of a run, and which of their slides have which files."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from bagbench.cohorts.bucket import DOWNLOADS
from bagbench.cohorts.find import shared_inventory, take_inventory, tile_cohort
from bagbench.cohorts.imported.layouts import is_instance_table
from bagbench.cohorts.inventory import Inventory, Slide, Source
from bagbench.cohorts.own import find_images
from bagbench.config.cohorts import BaseCohort, CamelyonCohort, Cohort, FeaturesCohort
from bagbench.config.encoding import Tiling
from bagbench.config.slides import Slides
from bagbench.io.errors import InputError, some
from bagbench.io.names import encode
from bagbench.plan.resources import megabytes
from bagbench.plan.tilings import tilings
from bagbench.plan.wildcards import Row

Kind = TypeVar("Kind", bound=BaseCohort)

_log = logging.getLogger(__name__)


class Cohorts:
    """Slides are looked for when first needed, as every job on a cluster plans again."""

    def __init__(self, study: Slides, root: str) -> None:
        self.study, self.root = study, root
        self.available = {cohort.name: cohort for cohort in study.cohorts if cohort.available}
        self.skipped = [cohort.name for cohort in study.cohorts if not cohort.available]
        self.scanned = [name for name in self.of_kind(BaseCohort) if self[name].is_scanned]
        self.inventory = cache(self._inventory)
        self.study_of = cache(lambda name: study.of(self[name]))
        self.seen: set[str] = set()  # those whose inventory has been taken
        self._imported: dict[str, dict[str, str]] = {}  # the `images` of imported features
        pools: dict[object, Any] = {}
        self.tiles = cache(lambda name: tile_cohort(self[name], pools))

    def __getitem__(self, name: str) -> Cohort:
        if name not in self.available:
            raise InputError(f"no cohort named '{name}' has its `path` set.")
        return self.available[name]

    def owner(self, name: str) -> str:
        """The cohort whose bags it has: itself, unless it has `bags_of`."""
        return self[name].bags_of or name

    def tiling(self, name: str) -> Tiling:
        """Of a cohort of scans. The keys that the config gives are those that count as set."""
        return self._tilings[self.owner(name)]

    def folder(self, name: str) -> str:
        """Where its bags, pictures and patch labels lie, from the working directory."""
        return f"{self.root}/slides/{self.owner(name)}"

    def place(self, name: str) -> dict[str, str]:
        """Hints for a job that finds a slide's files by its id."""
        return {"folder": self.folder(name), "bags": f"{self.folder(name)}/bags"}

    def of_kind(self, kind: type[Kind]) -> dict[str, Kind]:
        """Those of one source that make bags of their own."""
        return {n: c for n, c in self.available.items() if isinstance(c, kind) and not c.bags_of}

    def of_source(self, source: str) -> list[str]:
        return [name for name in self.of_kind(BaseCohort) if self[name].source == source]

    # What lists of inputs range over

    def names(self) -> list[Row]:
        return [{"cohort": name} for name in self.available]

    def slides(self, cohort: str) -> list[Row]:
        return self._rows(cohort, self.inventory(cohort).slides)

    def every_slide(self) -> list[Row]:
        return [row for name in self.available for row in self.slides(name)]

    def labelled(self, cohort: str) -> list[Row]:
        return self._rows(cohort, self.inventory(cohort).labelled)

    def outlined(self, cohort: str) -> list[Row]:
        return self._rows(cohort, (s for s in self.inventory(cohort).slides if s.outline))

    def pictured(self, cohort: str) -> list[Row]:
        return self.slides(cohort) if self[cohort].has_thumbnails else []

    def if_assembled(self, cohort: str) -> list[Row]:
        return self.slides(cohort) if self[cohort].is_assembled else []

    def encoder(self, cohort: str) -> list[Row]:
        """The folder of its encoder's weights."""
        return [{"folder": f"slides/{cohort}/" if self[cohort].encoder else ""}]

    # Where a slide or its outlines come from: one of the next three has it

    def own(self, cohort: str, file: Source) -> list[str]:
        return [] if file.md5 or self.generated(cohort, file) else [file.path]

    def generated(self, cohort: str, file: Source) -> list[Row]:
        folder = f"{self.folder(cohort)}/generated/"
        is_ours = self[cohort].source == "demo" and file.path.startswith(folder)
        return [{"file": file.path.removeprefix(folder)}] if is_ours else []

    def downloaded(self, file: Source) -> list[Row]:
        return [{"file": file.path.removeprefix(f"{DOWNLOADS}/")}] if file.md5 else []

    def is_borrowed(self, name: str, file: Source) -> bool:
        """Whether the slide's encode job fetches it, and deletes it afterwards."""
        cohort = self[name]
        return (
            isinstance(cohort, CamelyonCohort) and cohort.download == "discard" and bool(file.md5)
        )

    def images(self, name: str) -> dict[str, str]:
        """Those that stay on disk, by slide id."""
        slides = self.inventory(name).slides
        if self.owner(name) not in self.scanned:
            return self._imported.get(name, {})
        return {s.id: s.file.path for s in slides if s.file and not self.is_borrowed(name, s.file)}

    def image_stamps(self, name: str) -> dict[str, list[int]]:
        """Sizes and dates of `images`. No job reads those whole, and a digest could take hours."""
        images = {} if self[name].has_pictures else self.images(name)
        files = {slide: Path(image).stat() for slide, image in images.items()}
        return {slide: [file.st_size, file.st_mtime_ns] for slide, file in files.items()}

    def bag_megabytes(self, name: str) -> list[float]:
        """Of the bags that have been made so far."""
        folder = Path(self.folder(name), "bags")
        return _megabytes(folder, folder.stat().st_mtime_ns) if folder.exists() else []

    @cached_property
    def _tilings(self) -> dict[str, Tiling]:
        return tilings(self.study)

    def _rows(self, cohort: str, slides: Iterable[Slide]) -> list[Row]:
        """Planning takes minutes for a job of thousands of outputs, so some give whole folders."""
        names = [None] if self[cohort].is_assembled else [encode(slide.id) for slide in slides]
        return [{"owner": self.owner(cohort), "slide": name} for name in names]

    def _inventory(self, name: str) -> Inventory:
        owner, known = self.owner(name), tuple[str, ...]()
        if owner == name:
            generated = f"{self.folder(name)}/generated"
            found = take_inventory(self[name], generated, lambda _: self.tiles(name))
        else:
            found = shared_inventory(self[name], self[owner], self.inventory(owner))
            known = self.inventory(owner).warnings
        if isinstance(cohort := self[name], FeaturesCohort) and cohort.images:
            images = self._imported[name] = find_images(cohort.images, found.by_id)
            if bare := [slide for slide in found.by_id if slide not in images]:
                lack = f"{len(bare)} have no image under {cohort.images}: {some(bare)}"
                found = replace(found, warnings=(*found.warnings, lack))
        for warning in (warning for warning in found.warnings if warning not in known):
            _log.warning("Warning, cohort '%s': %s", name, warning)
        self.seen.add(name)
        return found


def with_scans(study: Slides) -> Slides:
    """With `scans` set for each table of instances whose positions are those of slices."""
    tables = {
        c.name
        for c in study.cohorts
        if isinstance(c, FeaturesCohort) and c.path and not c.bags_of and is_instance_table(c.path)
        if take_inventory(c).of_scans
    }
    cohorts = [
        c.model_copy(update={"scans": True}) if (c.bags_of or c.name) in tables else c
        for c in study.cohorts
    ]
    return study.model_copy(update={"cohorts": cohorts})


@cache
def _megabytes(folder: Path, changed: int) -> list[float]:
    return megabytes(folder.glob("*.parquet"))
