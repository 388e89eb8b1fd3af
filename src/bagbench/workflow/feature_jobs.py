"""The jobs that make a cohort's bags and patch labels, and account for each slide."""

from functools import cache, cached_property, partial
from pathlib import Path
from urllib.parse import unquote

from bagbench.cohorts.bucket import DOWNLOADS, url_of
from bagbench.cohorts.find import groups_of, placing_of, tiling_of
from bagbench.cohorts.imported.layouts import companion, is_instance_table
from bagbench.cohorts.inventory import Slide, Source
from bagbench.config.cards import is_function
from bagbench.config.encoding import Encoder
from bagbench.config.own_source import base_names, source_files, split_name
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.report.exhibit import SUFFIXES
from bagbench.workflow import adoption, resources
from bagbench.workflow.cohort_files import ENCODER, Cohorts
from bagbench.workflow.jobs import (
    ANYWHERE,
    BY_OWN_RULE,
    LOCALLY,
    SIZED,
    Given,
    Job,
    Needs,
    Stage,
    for_cohort,
    one_of,
    planned,
    stage,
)
from bagbench.workflow.versions import code_digest
from bagbench.wsi.demo.layout import demo_files

_SLIDE, _BAG = "{cohort}/{slide}", "slides/{cohort}/bags/{slide}.parquet"
_IMPORTED = "slides/{cohort}/imported"
_THUMBNAIL, _TISSUE = "slides/{cohort}/thumbnails/{slide}.jpg", "slides/{cohort}/tissue/{slide}.png"


class FeatureJobs:
    def __init__(self, cohorts: Cohorts, gpu: bool) -> None:
        self.cohorts, self._study, self._root, self._gpu = cohorts, cohorts.study, cohorts.root, gpu
        imported = cohorts.of_source("features")
        self._tables = [name for name in imported if is_instance_table(str(cohorts[name].path))]
        self._folders = [name for name in imported if name not in self._tables]
        self._downloads = sorted(
            {c.source.upper() for c in cohorts.available.values() if c.download}
        )

    @cached_property
    def demos(self) -> list[Stage]:
        return [
            for_cohort(
                self.generate_slides, name, files=[f"slides/{name}/generated/{f}" for f in files]
            )
            for name in self.cohorts.of_source("demo")
            for files in [demo_files(self.cohorts[name].demo_slides)]
        ]

    @cached_property
    def tables(self) -> list[Stage]:
        """One job writes all the bags of a table, so that the table is read once."""
        return [for_cohort(self.import_table, n, bags=self.cohorts.bags(n)) for n in self._tables]

    @stage(1, ANYWHERE)
    def generate_slides(self, cohort: str) -> Needs:
        count, subtle = (
            self.cohorts[cohort].demo_slides,
            self.cohorts[cohort].demo_lesions != "clear",
        )
        files = len(demo_files(count))
        return Needs(
            params={"slides": count, "subtle": subtle},
            adopts=lambda record: not subtle and len((record or {}).get("outputs", ())) == files,
        )

    @stage(
        1,
        LOCALLY,
        "{key}",
        lambda self: {"key": rf"(?:{one_of(self._downloads)})/.*\.(?i:tiff?|xml)"},
        file=f"./{DOWNLOADS}/{{key}}",
    )
    def download_file(self, key: str) -> Needs:
        """A file that is there has matched its MD5, whichever run fetched it."""
        url, md5 = planned(self._bucket, f"{DOWNLOADS}/{key}", "file to download")
        return Needs(params={"md5": md5}, hints={"url": url}, adopts=lambda _: True)

    @stage(1, LOCALLY, encoder=ENCODER)
    def fetch_weights(self) -> Needs:
        return self._weights(self._study.encoder, ENCODER)

    @stage(1, LOCALLY, "{cohort}", script="fetch_weights", encoder="slides/{cohort}/" + ENCODER)
    def fetch_cohort_weights(self, cohort: str) -> Needs:
        own = {name: c.encoder for name, c in self.cohorts.available.items() if c.encoder}
        return self._weights(planned(own, cohort, "encoder for"), self.cohorts.encoder(cohort))

    def _weights(self, encoder: Encoder, file: str) -> Needs:
        local = [Path(encoder.weights).expanduser()] if encoder.weights else []
        if local and not local[0].is_file():
            raise InputError(
                f"{local[0]}: there is no such file in {Path.cwd()}. Check `encoder.weights`."
            )
        own = split_name(encoder.name)[0] if is_function(encoder.name) else ""
        if own:
            base_names(encoder.name, Path.cwd())  # which refuses a function that is not there
        params = {
            "code": own and code_digest(source_files(own)),
            **encoder.model_dump(exclude={"weights"}),
        }
        return Needs(
            {"local": [Given(str(path)) for path in local]},
            params,
            {"encoder": encoder.model_dump()},
            adopts=partial(adoption.encoder, f"{self._root}/{file}", encoder),
        )

    @stage(
        1,
        BY_OWN_RULE,
        _SLIDE,
        lambda self: {"cohort": one_of(self.cohorts.scanned)},
        bag=_BAG,
        thumbnail=_THUMBNAIL,
        tissue=_TISSUE,
    )
    def encode_slide(self, cohort: str, slide: str) -> Needs:
        found, file = self._slide(cohort, slide)
        settings, borrowed = self.cohorts[cohort], self.cohorts.is_borrowed(cohort, file)
        params = {
            "slide": found.id,
            "tiling": tiling_of(found, settings, self._study.tiling),
            "mpp": found.mpp,
            "fallback_mpp": settings.mpp,
            "md5": file.md5,
            **({"origin": found.origin} if found.mask and found.origin else {}),
        }
        mask = {"mask": Given(found.mask.path)} if found.mask else {}
        image = None if borrowed else file.path
        encoder, bag = self.cohorts.encoder(cohort), _BAG.format(cohort=cohort, slide=slide)
        stored = [f"{self._root}/{path}" for path in (bag, encoder)]
        return Needs(
            {
                "image": [] if file.md5 else self.cohorts.file(cohort, file),
                "encoder": encoder,
                **mask,
            },
            params,
            {"image": image, "url": url_of(settings.bucket, file.path) if borrowed else None},
            # A download counts by its MD5, so it makes no difference whether it is kept.
            implied=[f"./{file.path}"] if file.md5 and not borrowed else [],
            estimate=lambda: resources.encoding(resources.megabytes([file.path]), self._gpu),
            adopts=partial(adoption.slide_bag, stored[0], stored[1], image, params),
        )

    @stage(
        1,
        SIZED,
        _SLIDE,
        lambda self: {"cohort": one_of(self._folders)},
        filed_as="import_features",
        bag=_BAG,
    )
    def import_bag(self, cohort: str, slide: str) -> Needs:
        found, file = self._slide(cohort, slide)
        coords, placing = companion(file.path, "coords"), placing_of(found, self.cohorts[cohort])
        bag = f"{self._root}/{_BAG.format(cohort=cohort, slide=slide)}"
        return Needs(
            {"features": Given(file.path), "coords": Given(coords) if coords else []},
            {"slide": found.id, "placing": placing},
            estimate=partial(resources.reading, [file.path]),
            adopts=partial(adoption.imported_bag, bag, [file.path, coords or ""], placing),
        )

    @stage(
        1, BY_OWN_RULE, "{cohort}", lambda self: {"cohort": one_of(self._folders)}, flag=_IMPORTED
    )
    def import_features(self, cohort: str) -> Needs:
        """A file takes a thousandth of a job's start, so one job does all that others wait for."""
        slides = self.cohorts.inventory(cohort).slides
        work = [(self.import_bag, slides), (self.label_patches, [s for s in slides if s.outline])]
        members = [
            Job.of(kind, {"cohort": cohort, "slide": encode(slide.id)})
            for kind, chosen in work
            for slide in chosen
        ]
        files = [str(slide.file) for slide in slides]
        return Needs(members=members, estimate=cache(partial(resources.importing, files)))

    def batch_of(self, job: Job) -> str | None:
        """The output of the job that has this one among its members, if any does."""
        if job.stage is not self.import_bag and job.stage is not self.label_patches:
            return None
        cohort = dict(job.values)["cohort"]
        return _IMPORTED.format(cohort=cohort) if cohort in self._folders else None

    @stage(2, ANYWHERE)
    def import_table(self, cohort: str) -> Needs:
        slides, settings = self.cohorts.inventory(cohort).by_id, self.cohorts[cohort]
        features = self.cohorts.inventory(cohort).features
        return Needs(
            {"table": Given(str(next(iter(slides.values())).file))},
            {
                "slides": list(slides),
                "placings": [placing_of(slide, settings) for slide in slides.values()],
                "features": features,
                "ids": settings.columns.slide_id,
            },
            {"cohort": settings.model_dump_json()},
        )

    @stage(
        2,
        ANYWHERE,
        _SLIDE,
        lambda self: {"cohort": one_of([*self.cohorts.scanned, *self._folders, *self._tables])},
        labels="slides/{cohort}/patch_labels/{slide}.parquet",
        outlines="slides/{cohort}/outlines/{slide}.geojson",
    )
    def label_patches(self, cohort: str, slide: str) -> Needs:
        found, file = self._slide(cohort, slide)
        if (outline := found.outline) is None:
            raise InputError(f"the slide '{unquote(slide)}' of '{cohort}' has no outlines.")
        bag, groups = (
            _BAG.format(cohort=cohort, slide=slide),
            groups_of(found, self.cohorts[cohort]),
        )
        image = file.path if cohort in self.cohorts.scanned else None
        return Needs(
            {"bag": bag, "outline": self.cohorts.file(cohort, outline)},
            {
                "member": outline.member,
                "md5": outline.md5,
                "groups": groups,
                "threshold": self._study.tumour_fraction,
                "origin": found.origin,
            },
            {"image": image},
            adopts=partial(adoption.patch_labels, outline, image, groups)
            if Path(outline.path).exists()
            else None,
        )

    @stage(
        1,
        ANYWHERE,
        _SLIDE,
        lambda self: {"cohort": one_of(self.cohorts.scanned)},
        picture="slides/{cohort}/checks/{slide}.jpg",
    )
    def draw_check(self, cohort: str, slide: str) -> Needs:
        found, _ = self._slide(cohort, slide)
        outlined, patterns = [found] * bool(found.outline), self.encode_slide.outputs.items()
        return Needs(
            {
                "labels": self.cohorts.paths(cohort, "patch_labels", ".parquet", outlined),
                "outlines": self.cohorts.paths(cohort, "outlines", ".geojson", outlined),
                **{name: str(path).format(cohort=cohort, slide=slide) for name, path in patterns},
            },
            {"slide": found.id},
        )

    @stage(2, LOCALLY, "{cohort}", table="slides/{cohort}/slides.csv")
    def list_slides(self, cohort: str) -> Needs:
        """It has the inventory without its paths, which is the same wherever the files lie."""
        found, mpp = self.cohorts.inventory(cohort), self.cohorts[cohort].mpp
        slides = [
            vars(slide)
            | {
                "file": bool(slide.file),
                "outline": bool(slide.outline),
                "mask": None,
                "mpp": slide.mpp or mpp,
            }
            for slide in (*found.slides, *found.missing)
        ]
        known = {slide.id: (slide.case_id, slide.label, slide.time) for slide in found.slides}
        folder, composed = self.cohorts.folder(cohort), self.cohorts[cohort].source == "pcam"
        return Needs(
            {"bags": self.cohorts.bags(cohort), "truth": self.cohorts.truth(cohort)},
            {"slides": slides, "task": found.task.stored()},
            {"folder": folder, "composed": composed},
            keeps=partial(adoption.without_twins, folder, known, composed),
        )

    @stage(
        1,
        LOCALLY,
        "{cohort}",
        figure=[f"figures/slide_checks_{{cohort}}{s}" for s in SUFFIXES["figure"]],
    )
    def draw_contact_sheet(self, cohort: str) -> Needs:
        pictures = self.cohorts.paths(cohort, "checks", ".jpg")
        pictures += self.cohorts.paths(cohort, "thumbnails", ".jpg")
        if self.cohorts[cohort].of_tiles:
            pictures = self.cohorts.scenery(cohort) + self.cohorts.bags(cohort)
        inputs = {"slides": f"slides/{cohort}/slides.csv", "pictures": pictures}
        return Needs(inputs, {"named": self.cohorts[cohort].is_public})

    @stage(
        1,
        LOCALLY,
        summary=[f"tables/cohort_summary{suffix}" for suffix in SUFFIXES["table"]],
        problems=[f"tables/slide_problems{suffix}" for suffix in SUFFIXES["table"]],
    )
    def tabulate_cohorts(self) -> Needs:
        cohorts, names = self.cohorts, list(self.cohorts.available)
        labels = {
            f"labels_{index}": [
                cohorts.file(name, Source(f)) for f in cohorts.inventory(name).label_files
            ]
            for index, name in enumerate(names)
        }
        slides = [f"slides/{name}/slides.csv" for name in names]
        left_out = [f"slides/{name}/left_out.csv" for name in cohorts.of_source("pcam", "patches")]
        return Needs({**labels, "slides": slides, "left_out": left_out}, {"cohorts": names})

    def _slide(self, cohort: str, slide: str) -> tuple[Slide, Source]:
        found = self.cohorts.inventory(cohort).by_id.get(unquote(slide))
        if found is None or found.file is None:
            raise InputError(f"the cohort '{cohort}' has no slide '{unquote(slide)}'.")
        return found, found.file

    @cached_property
    def _bucket(self) -> dict[str, tuple[str, str]]:
        """The address and digest of each file to download, by its path."""
        return {
            file.path: (url_of(cohort.bucket, file.path), file.md5)
            for name, cohort in self.cohorts.available.items()
            if cohort.download
            for slide in self.cohorts.inventory(name).slides
            for file in (slide.file, slide.outline)
            if file and file.md5
        }
