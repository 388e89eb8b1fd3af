"""The jobs that show a run: its exhibits, its page, its provenance and its archive."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from bagbench.config.models import models_in
from bagbench.config.own_source import base_names
from bagbench.config.registry import is_own, model_of
from bagbench.config.root import Config
from bagbench.io.errors import InputError
from bagbench.plan.versions import exhibit_version
from bagbench.plan.wildcards import Row, one_of
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.runtime.archive import Archive
from bagbench.runtime.settings import Settings


class ReportJobs:
    def __init__(
        self, settings: Config, chapters: Sequence[Chapter], root: str, archive: Archive | None
    ) -> None:
        self._settings, self._chapters, self._root = settings, chapters, root
        self._archive = archive  # that this run redraws
        self.exhibits = {e.stem: e for chapter in chapters for e in chapter.exhibits}

    def target(self, name: str | None = None) -> list[str]:
        """The outputs of a study's named target, or of all of them."""
        return [
            file
            for chapter in self._chapters
            if name is None or name in chapter.targets
            for file in [*chapter.files, *(f for e in chapter.exhibits for f in e.files)]
        ]

    # The settings of each rule's jobs

    def answer_cohort(self, cohort: str) -> Settings:
        assert self._settings.slides  # or no rule makes its inputs
        return Settings(2, {"bootstrap": self._settings.slides.bootstrap.model_dump()})

    def draw_figure(self, figure: str) -> Settings:
        return self._exhibit(figure=figure)

    def write_table(self, table: str) -> Settings:
        return self._exhibit(table=table)

    def write_text(self, text: str) -> Settings:
        return self._exhibit(text=text)

    def write_config(self) -> Settings:
        return Settings(1, {"config": self._settings.model_dump(mode="json")})

    def write_index(self) -> Settings:
        chapters = [
            asdict(chapter) | {"exhibits": [vars(e) | {"kind": e.kind} for e in chapter.exhibits]}
            for chapter in self._chapters
            if chapter.exhibits or chapter.notes
        ]
        return Settings(2, {"name": self._settings.name, "chapters": chapters})

    def write_provenance(self) -> Settings:
        config = self._settings.model_dump(mode="json")
        return Settings(2, {"config": config, "results": self.target()})

    def write_archive(self) -> Settings:
        settings = self._settings
        own = sorted(filter(is_own, set(map(model_of, models_in(settings)))))
        bases = {name: sorted(base_names(name, Path.cwd())) for name in own}
        return Settings(2, {"own_models": bases, "keep_ids": settings.export.ids == "keep"})

    def unpack_archive(self) -> Settings:
        assert self._archive
        members, path = list(self._archive.inputs_for_redrawing().values()), str(self._archive.path)
        return Settings(1, {"members": members}, {"archive": path}, [path])

    def compare_archives(self) -> Settings:
        wanted = self._settings.verify
        if wanted.archive is None:
            raise InputError(
                '`verify` needs an archive. Add: --config "verify={archive: FILE.zip}"'
            )
        path = Archive.open(wanted.archive).path
        if path.resolve() == Path(self._root, "archive.zip").resolve():
            raise InputError(
                f"{path} is rewritten by this run. Copy it elsewhere, and verify against the copy."
            )
        values = {"tolerance": wanted.tolerance, "whole": wanted.whole}
        return Settings(3, values, {"archived": str(path)}, [str(path)])

    def verify(self) -> Settings:
        return Settings(1, {"tolerance": self._settings.verify.tolerance})

    # What their lists of inputs range over

    def results(self) -> list[Row]:
        return [{"file": file} for file in self.target()]

    def shown(self) -> list[Row]:
        return [{"file": file} for exhibit in self.exhibits.values() for file in exhibit.files]

    def inputs(self, figure: str = "", table: str = "", text: str = "") -> dict[str, object]:
        """The stored results that an exhibit's function takes, by name."""
        return {
            name: f"{self._root}/{files}"
            if isinstance(files, str)
            else [f"{self._root}/{f}" for f in files]
            for name, files in self._find(figure, table, text).inputs.items()
        }

    def names(self, folder: str) -> str:
        """The constraint on the names of those exhibits that have no rule of their own."""
        stems = (stem.partition("/") for stem, e in self.exhibits.items() if e.function)
        return one_of(name for parent, _, name in stems if parent == folder)

    # What `snakemake --report` shows

    def caption(self, figure: str = "", table: str = "", text: str = "") -> str:
        """As reStructuredText."""
        plain = " ".join(self._find(figure, table, text).caption.split())
        return re.sub(r"([^\w\s]|_)", r"\\\1", plain)

    def chapter(self, figure: str = "", table: str = "", text: str = "") -> str:
        exhibit = self._find(figure, table, text)
        return next(chapter.title for chapter in self._chapters if exhibit in chapter.exhibits)

    def labels(self, figure: str = "", table: str = "", text: str = "") -> dict[str, str]:
        return {"Title": self._find(figure, table, text).title}

    def _find(self, figure: str = "", table: str = "", text: str = "") -> Exhibit:
        folder = "figures" if figure else "tables" if table else "texts"
        return self.exhibits[f"{folder}/{figure or table or text}"]

    def _exhibit(self, **name: str) -> Settings:
        """The version is that of what exhibits share, beside their own modules and the style."""
        exhibit = self._find(**name)
        values = {"function": exhibit.function, "arguments": exhibit.arguments}
        code = exhibit_version(exhibit.function)
        return Settings(1, {**values, "inputs": exhibit.inputs, "code": code})
