"""The jobs that make a cohort's bags and patch labels, and list what became of each slide."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bagbench.cohorts.bucket import DOWNLOADS, url_of
from bagbench.cohorts.find import groups_of, placing_of, tiling_of
from bagbench.cohorts.imported.layouts import companion, is_instance_table
from bagbench.cohorts.inventory import Slide, Source
from bagbench.config.cards import HUB, SAME_SCALE, is_function
from bagbench.config.cohorts import CamelyonCohort, DemoCohort, FeaturesCohort
from bagbench.config.encoding import TISSUE_RULE, Tiling
from bagbench.config.own_source import base_names, source_files, split_name
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.plan import resources
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.resources import Estimate
from bagbench.plan.scans import ScanJobs
from bagbench.plan.versions import code_digest
from bagbench.plan.wildcards import Row, planned
from bagbench.runtime.settings import Settings
from bagbench.wsi.demo.layout import demo_files

_BORROWED = 8  # most slides of a cohort that wait on disk for a GPU, or are being encoded by one


class FeatureJobs:
    def __init__(self, cohorts: Cohorts, gpu: bool) -> None:
        self._cohorts, self._study, self._gpu = cohorts, cohorts.study, gpu
        self._imported, self._demos = cohorts.of_kind(FeaturesCohort), cohorts.of_kind(DemoCohort)
        self._fetched = {n: c for n, c in cohorts.of_kind(CamelyonCohort).items() if c.download}
        self.folders = [n for n, c in self._imported.items() if not is_instance_table(str(c.path))]
        self.demos = {name: demo_files(demo.demo_slides) for name, demo in self._demos.items()}
        self.downloads = {cohort.source.upper() for cohort in self._fetched.values()}
        self.weights_for = cache(self._weights_for)
        self.scans = ScanJobs(cohorts, self.weights_for, gpu)
        self._to_borrow = cache(self._borrowed_slides)

    @cached_property
    def tables(self) -> dict[str, list[str]]:
        """The cohorts that are tables of instances, each with its bags' names."""
        names = (name for name in self._imported if name not in self.folders)
        return {name: [row["slide"] for row in self._cohorts.slides(name)] for name in names}

    # The settings of each rule's jobs

    def generate_slides(self, cohort: str) -> Settings:
        demo = self._demos[cohort]
        return Settings(1, {"slides": demo.demo_slides, "subtle": demo.demo_lesions != "clear"})

    def download_file(self, file: str) -> Settings:
        url, md5 = planned(self._bucket, f"{DOWNLOADS}/{file}", "file to download")
        return Settings(1, {"md5": md5}, {"url": url})

    def borrow_slide(self, cohort: str, slide: str) -> Settings:
        _, file = self._slide(cohort, slide)
        return self.download_file(file.path.removeprefix(f"{DOWNLOADS}/"))

    def fetch_weights(self) -> Settings:
        return self.weights_for(None)

    def fetch_cohort_weights(self, cohort: str) -> Settings:
        if not self._cohorts[cohort].encoder:
            raise InputError(f"the cohort '{cohort}' has no `encoder` of its own.")
        return self.weights_for(cohort)

    def encode_slide(self, cohort: str, slide: str) -> Settings:
        return self.tiled_as(self._cohorts.tiling(cohort), cohort, slide)

    def redraw_slide(self, cohort: str, slide: str) -> Settings:
        encoding = self.encode_slide(cohort, slide)
        return Settings(1, encoding.values, encoding.hints)

    def tiled_as(self, tiling: Tiling, cohort: str, slide: str) -> Settings:
        """A download counts by its MD5, so it makes no difference whether it is kept."""
        (found, file), settings = self._slide(cohort, slide), self._cohorts[cohort]
        own, encoder = tiling_of(found, settings, tiling), self._study.encoder_of(settings)
        values: dict[str, Any] = {
            "slide": found.id,
            "tiling": own,
            "mpp": found.mpp,
            "fallback_mpp": settings.mpp,
            "md5": file.md5,
            "origin": found.origin if found.mask else None,
        }
        if own["ink"] == "drop" or (own["saturation"] == "auto" and not found.mask):
            values["tissue_rule"] = TISSUE_RULE
        is_encoders_scale = encoder.card and "mpp" not in tiling.model_fields_set
        url = self._bucket[file.path][0] if self._cohorts.is_borrowed(cohort, file) else None
        masks = [found.mask.path] if found.mask else []
        generator = [self.generate_slides(cohort)] if cohort in self.demos else []
        return Settings(
            1,
            values,
            hints={
                "image": file.path,
                "url": url,
                "mask": masks[0] if masks else None,
                "precision": encoder.precision,
                "coarsest": SAME_SCALE * tiling.mpp if is_encoders_scale else None,
            },
            files=self._cohorts.own(cohort, file) + masks,
            upstream=[*generator, self.weights_for(cohort)],
            encodes=f"slides/{cohort}/bags/{slide}.parquet",
            keep=settings.stored_bags == "keep",
        )

    def import_bag(self, cohort: str, slide: str) -> Settings:
        found, file = self._slide(cohort, slide)
        files = list(filter(None, [file.path, companion(file.path, "coords")]))
        values = {"slide": found.id, "placing": placing_of(found, self._imported[cohort])}
        return Settings(2, values, {"files": files}, files)

    def import_table(self, cohort: str) -> Settings:
        found, settings = self._cohorts.inventory(cohort), self._imported[cohort]
        values = {
            "slides": list(found.by_id),
            "placings": [placing_of(slide, settings) for slide in found.slides],
            "features": found.features,
            "ids": settings.columns.slide_id,
            "contents": found.digest,  # in place of the file, whose labels may be corrected
        }
        return Settings(3, values, {"cohort": settings.model_dump_json()})

    def label_patches(self, cohort: str, slide: str) -> Settings:
        (found, file), outline = self._slide(cohort, slide), self._outline(cohort, slide)
        values = {
            "member": outline.member,
            "md5": outline.md5,
            "groups": groups_of(found, self._cohorts[cohort]),
            "threshold": self._study.tumour_fraction,
            "origin": found.origin,
        }
        image = file.path if cohort in self._cohorts.scanned else None
        hints = {"outline": outline.path, "image": image}
        return Settings(2, values, hints, self._cohorts.own(cohort, outline))

    def draw_check(self, cohort: str, slide: str) -> Settings:
        found, _ = self._slide(cohort, slide)
        return Settings(1, {"slide": found.id, "outlined": bool(found.outline)})

    def list_slides(self, cohort: str) -> Settings:
        """It has the inventory without its paths, which is the same wherever the files lie."""
        found, settings = self._cohorts.inventory(cohort), self._cohorts[cohort]
        slides = [
            vars(slide)
            | {"file": bool(slide.file), "outline": bool(slide.outline), "mask": None}
            | {"mpp": slide.mpp or settings.mpp}
            for slide in (*found.slides, *found.missing)
        ]
        values = {
            "slides": slides,
            "task": found.task.stored(),
            "owner": self._cohorts.owner(cohort),
        }
        hints = {"folder": self._cohorts.folder(cohort), "composed": settings.source == "pcam"}
        return Settings(3, values, hints)

    def draw_contact_sheet(self, cohort: str) -> Settings:
        hints = {"of_scans": cohort in self.scans.cohorts}
        return Settings(1, {"named": self._cohorts[cohort].is_public}, hints)

    def tabulate_cohorts(self) -> Settings:
        cohorts = self._cohorts
        labels = {name: cohorts.inventory(name).label_files for name in cohorts.available}
        files = [own for n in labels for file in labels[n] for own in cohorts.own(n, Source(file))]
        return Settings(1, {"cohorts": list(labels)}, {"labels": labels}, files)

    # What their lists of inputs range over

    def image_if_generated(self, cohort: str, slide: str) -> list[Row]:
        return self._cohorts.generated(cohort, self._slide(cohort, slide)[1])

    def image_if_downloaded(self, cohort: str, slide: str) -> list[Row]:
        _, file = self._slide(cohort, slide)
        return [] if self._cohorts.is_borrowed(cohort, file) else self._cohorts.downloaded(file)

    def if_borrowed(self, cohort: str, slide: str) -> list[Row]:
        """An encode job that holds no GPU fetches its slide itself."""
        return [{}] if self._gpu and slide in self._to_borrow(cohort) else []

    def ahead_in_line(self, cohort: str, slide: str, is_due: Callable[[Row], object]) -> list[Row]:
        """The slide that must be encoded before this one is fetched, if there is one.

        Snakemake has no limit on temporary files, so the slides take turns, in a few lines.
        """
        slides = self._to_borrow(cohort)
        line = slides[slides.index(slide) :: -_BORROWED][1:]
        due = (name for name in line if is_due({"cohort": cohort, "slide": name}))
        return [{"owner": cohort, "slide": name} for name in islice(due, 1)]

    def outline_if_generated(self, cohort: str, slide: str) -> list[Row]:
        return self._cohorts.generated(cohort, self._outline(cohort, slide))

    def outline_if_downloaded(self, cohort: str, slide: str) -> list[Row]:
        return self._cohorts.downloaded(self._outline(cohort, slide))

    def if_outlined(self, cohort: str, slide: str) -> list[Row]:
        return [{}] if self._slide(cohort, slide)[0].outline else []

    def checked(self, cohort: str) -> list[Row]:
        """The slides that have a check picture."""
        is_scanned = cohort in self._cohorts.scanned
        return self._cohorts.slides(cohort) if is_scanned else self.scans.drawn(cohort)

    # What they ask a cluster for

    def encoding(self, cohort: str, slide: str) -> Estimate:
        _, file = self._slide(cohort, slide)
        return resources.encoding(resources.megabytes([file.path]), self._gpu)

    def _weights_for(self, cohort: str | None) -> Settings:
        encoder = (self._cohorts[cohort].encoder if cohort else None) or self._study.encoder
        local = [Path(encoder.weights).expanduser()] if encoder.weights else []
        if local and not local[0].is_file():
            raise InputError(
                f"{local[0]}: there is no such file in {Path.cwd()}. Check `encoder.weights`."
            )
        code = ""
        if is_function(encoder.name):
            base_names(encoder.name, Path.cwd())  # which refuses a function that is not there
            code = code_digest(source_files(split_name(encoder.name)[0]))
        values = {"code": code, **encoder.model_dump(exclude={"weights", "precision"})}
        version = encoder.card.hub_version if encoder.card and encoder.name.startswith(HUB) else 1
        return Settings(version, values, {"encoder": encoder.model_dump()}, list(map(str, local)))

    def _borrowed_slides(self, cohort: str) -> list[str]:
        slides = self._cohorts.inventory(cohort).slides if cohort in self._fetched else ()
        return [
            encode(s.id) for s in slides if s.file and self._cohorts.is_borrowed(cohort, s.file)
        ]

    def _slide(self, cohort: str, slide: str) -> tuple[Slide, Source]:
        found = self._cohorts.inventory(cohort).by_id.get(unquote(slide))
        if found is None or found.file is None:
            raise InputError(f"the cohort '{cohort}' has no slide '{unquote(slide)}'.")
        return found, found.file

    def _outline(self, cohort: str, slide: str) -> Source:
        if (outline := self._slide(cohort, slide)[0].outline) is None:
            raise InputError(f"the slide '{unquote(slide)}' of '{cohort}' has no outlines.")
        return outline

    @cached_property
    def _bucket(self) -> dict[str, tuple[str, str]]:
        """The address and digest of each file to download, by its path."""
        return {
            file.path: (url_of(cohort.bucket, file.path), file.md5)
            for name, cohort in self._fetched.items()
            for slide in self._cohorts.inventory(name).slides
            for file in (slide.file, slide.outline)
            if file and file.md5
        }
