"""The jobs that show a run: its exhibits, its page, its provenance and its archive."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path

from bagbench.config.own_source import base_names
from bagbench.config.registry import is_own
from bagbench.config.root import Config
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.report.exhibit import SUFFIXES, Chapter, Exhibit
from bagbench.report.privacy import shared_sentences
from bagbench.workflow.archive import Archive
from bagbench.workflow.cohort_files import Cohorts
from bagbench.workflow.jobs import BY_OWN_RULE, LOCALLY, Given, Needs, Stage, one_of, planned, stage
from bagbench.workflow.slide_jobs import SlideJobs
from bagbench.workflow.synthetic_jobs import SyntheticJobs
from bagbench.workflow.understood import long_form, short_form
from bagbench.workflow.versions import exhibit_version

_EXHIBITS = 1  # the version of what exhibits share, beside their own modules and the style
# An exhibit goes to the first rule that fits. Users' profiles have these names.
_RULES = {
    "draw_synthetic": "figures/synthetic_{name}",
    "tabulate_synthetic": "tables/synthetic_{name}",
    "draw_leaderboard": "figures/gap_{name}",
    "tabulate_leaderboard": "tables/gap_{name}",
    "draw_priors": "figures/slides_fig4",
    "draw_slides": "figures/slides_{name}",
    "tabulate_slides": "tables/slides_{name}",
    "draw_exhibit": "figures/{name}",
    "tabulate_exhibit": "tables/{name}",
    "word_exhibit": "texts/{name}",
}


class ReportJobs:
    def __init__(self, settings: Config, chapters: Sequence[Chapter]) -> None:
        self._settings, self._chapters = settings, chapters
        self.exhibits = [e for chapter in chapters if chapter.targets for e in chapter.exhibits]
        hidden = {
            e.stem: e for chapter in chapters for e in chapter.exhibits if not chapter.targets
        }
        shown = {exhibit.stem for exhibit in self.exhibits}
        self.on_request = [exhibit for stem, exhibit in hidden.items() if stem not in shown]

    def target(self, name: str | None = None) -> list[str]:
        """The outputs of a study's named target, or of all of them."""
        return [
            file
            for chapter in self._chapters
            if (name in chapter.targets if name else chapter.targets)
            for file in [*chapter.files, *(f for e in chapter.exhibits for f in e.files)]
        ]

    @cached_property
    def drawings(self) -> list[Stage]:
        stages, left = (
            [],
            [exhibit for exhibit in (*self.exhibits, *self.on_request) if exhibit.function],
        )
        for rule, stem in _RULES.items():
            prefix, wildcard, _ = stem.partition("{name}")
            fits = re.compile(prefix + ".+" * bool(wildcard)).fullmatch
            if own := {e.stem.removeprefix(prefix): e for e in left if fits(e.stem)}:
                files = [stem + suffix for suffix in SUFFIXES[next(iter(own.values())).kind]]
                log, needs = rule + "/{name}" * bool(wildcard), partial(_exhibit, own)
                how = log, needs, "make_exhibit", LOCALLY, {"name": one_of(own)}
                stages.append(Stage(rule, _EXHIBITS, {"files": files}, *how))
            left = [exhibit for exhibit in left if not fits(exhibit.stem)]
        return stages

    @stage(1, LOCALLY, config="config.yaml")
    def write_config(self) -> Needs:
        return Needs(params={"settings": self._settings.model_dump(mode="json")})

    @stage(2, LOCALLY, page="index.html")
    def write_index(self) -> Needs:
        files = [file for exhibit in self.exhibits for file in exhibit.files]
        chapters = [
            asdict(chapter) | {"exhibits": [vars(e) | {"kind": e.kind} for e in chapter.exhibits]}
            for chapter in self._chapters
            if chapter.targets and (chapter.exhibits or chapter.notes)
        ]
        return Needs(
            {"exhibits": files, "config": "config.yaml", "provenance": "provenance.json"},
            {"name": self._settings.name, "chapters": chapters},
        )


class ArchiveJobs:
    """What a run from raw input has, and a redrawn one takes from its archive."""

    def __init__(self, settings: Config, results: Sequence[str], root: str) -> None:
        self._settings, self._results, self._root = settings, results, root

    @stage(2, LOCALLY, provenance="provenance.json")
    def write_provenance(self) -> Needs:
        return Needs(
            {"results": self._results}, {"settings": self._settings.model_dump(mode="json")}
        )

    @stage(2, LOCALLY, archive="archive.zip")
    def write_archive(self) -> Needs:
        settings = self._settings
        studies = [study for study in (settings.synthetic, settings.gap, settings.slides) if study]
        lists = [part.models for study in studies for part in (study, *study.overrides)]
        lists += [g.models or [] for g in settings.gap.generators] if settings.gap else []
        lists += [c.models or [] for c in settings.slides.cohorts] if settings.slides else []
        if settings.gap and (tests := settings.gap.assumptions):
            lists += [tests.models or [], *(override.models for override in tests.overrides)]
        own = sorted({model for models in lists for model in models if is_own(model)})
        bases = {name: sorted(base_names(name, Path.cwd())) for name in own}
        return Needs(
            {"provenance": "provenance.json", "results": self._results},
            {"own_models": bases, "keep_ids": settings.export.ids == "keep"},
        )

    @stage(3, LOCALLY, differences="verification.csv", coverage="compared.csv")
    def compare_archives(self) -> Needs:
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
        params = {"tolerance": wanted.tolerance, "whole": wanted.whole}
        return Needs({"archived": Given(str(path)), "now": "archive.zip"}, params)

    @stage(1, BY_OWN_RULE)
    def verify(self) -> Needs:
        tolerance = self._settings.verify.tolerance
        inputs = {"differences": "verification.csv", "coverage": "compared.csv"}
        return Needs(inputs, {"tolerance": tolerance})


class CheckJobs:
    """What was understood of the inputs."""

    def __init__(
        self, synthetic: SyntheticJobs, cohorts: Cohorts | None, slides: SlideJobs | None
    ) -> None:
        self._synthetic, self._cohorts, self._slides = synthetic, cohorts, slides

    @stage(1, LOCALLY, script="write_paragraphs", text="texts/check.txt")
    def describe_cohorts(self) -> Needs:
        """For the page and the archive, so it has only the sentences that name nobody."""
        forms = self._forms(_shared_form, plan=True)
        return Needs(params={"paragraphs": [" ".join(lines) for lines in forms]})

    @stage(1, BY_OWN_RULE)
    def check(self) -> Needs:
        paragraphs = ["\n  ".join(lines) for lines in self._forms(long_form)]
        for name, study in self._synthetic.studies.items():
            runs = [run for run in (*study.runs, *study.replicates) if run["model"] != "bayes"]
            fits = sum(len(study.packs[encode(run["model"])]) for run in runs)
            sets = len(study.all_datasets)
            paragraphs.append(f"Study '{name}': {fits} fits on {sets} sets of bags.")
        if tests := self._synthetic.assumptions:
            fits = len(tests.datasets) * sum(map(len, tests.packs.values()))
            paragraphs.append(f"Tests of the MIL assumption: {fits} fits.")
        return Needs(params={"paragraphs": paragraphs})

    def opening(self) -> str:
        """For the cohorts that this run has looked at."""
        return "\n".join("\n  ".join(lines) for lines in self._forms(short_form, only_seen=True))

    def _forms(
        self,
        form: Callable[[Cohorts, SlideJobs, str], list[str]],
        plan: bool = False,
        only_seen: bool = False,
    ) -> list[list[str]]:
        cohorts, slides = self._cohorts, self._slides
        if not (cohorts and slides):
            return []
        names = [name for name in cohorts.available if name in cohorts.seen or not only_seen]
        for name in slides.studied if plan else ():
            slides.folds_of(name)
        return [form(cohorts, slides, name) for name in names]


def _shared_form(cohorts: Cohorts, jobs: SlideJobs, name: str) -> list[str]:
    head, *rest = short_form(cohorts, jobs, name)
    splits = [line for line in rest if line.startswith("Splits: ")]
    return [head, *shared_sentences([line for line in rest if line not in splits]), *splits]


def unpacking(archive: Archive) -> Stage:
    members = archive.inputs_for_redrawing()
    needs = Needs({"archive": Given(str(archive.path))}, {"members": list(members.values())})
    name = "unpack_archive"
    return Stage(name, 1, {"files": list(members)}, name, lambda: needs, name)


def _exhibit(exhibits: dict[str, Exhibit], name: str = "") -> Needs:
    exhibit = planned(exhibits, name, "exhibit")
    params = {"kind": exhibit.kind, "function": exhibit.function, "arguments": exhibit.arguments}
    return Needs(exhibit.inputs, params | {"version": exhibit_version(exhibit.function)})
