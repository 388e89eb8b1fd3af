"""From checked settings to every job of a run. It imports neither Snakemake nor torch."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from bagbench.config.own_source import describe_models
from bagbench.config.root import check_config
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.report.exhibit import Chapter
from bagbench.studies.bayes_mil import exhibits as bayes_mil
from bagbench.studies.bayes_mil import overview
from bagbench.studies.findings import exhibits as findings
from bagbench.studies.gap import exhibits as gap
from bagbench.studies.leaderboard import exhibits as leaderboard
from bagbench.studies.own_cohort import report as own_report
from bagbench.studies.own_cohort.exhibits import features_chapter, understood_chapter
from bagbench.studies.shifted_mean import exhibits as shifted_mean
from bagbench.studies.summary import exhibits as summary
from bagbench.workflow.answer_jobs import AnswerJobs
from bagbench.workflow.archive import Archive
from bagbench.workflow.cohort_files import Cohorts
from bagbench.workflow.feature_jobs import FeatureJobs
from bagbench.workflow.jobs import File, Given, Job, Needs, Runs, Stage, stages_of
from bagbench.workflow.predict_jobs import PredictJobs
from bagbench.workflow.report_jobs import ArchiveJobs, CheckJobs, ReportJobs, unpacking
from bagbench.workflow.slide_jobs import SlideJobs
from bagbench.workflow.synthetic_jobs import SyntheticJobs
from bagbench.workflow.tile_jobs import TileJobs

_log = logging.getLogger(__name__)


class Plan:
    """With `redraw`, an archive stands in for every stage that needs data or weights."""

    def __init__(
        self, values: Mapping[str, Any], files: Sequence[StrPath] = (), prefix: str = ""
    ) -> None:
        settings = check_config(values, files)
        self.archive = Archive.open(settings.redraw) if settings.redraw else None
        if self.archive:
            describe_models(self.archive.own_models)
            name = f"{str(self.archive.settings.get('name'))[:90]}-redrawn"  # never over its run
            settings = check_config(self.archive.settings | {"name": name})
        self.settings, self.root = settings, f"{prefix}results/{settings.name}"
        self.gpus = int(settings.fit.device != "cpu")  # for a job that runs a model
        self.synthetic = SyntheticJobs(settings, self.root)
        self.cohorts = Cohorts(settings.slides, self.root) if settings.slides else None
        self.features: FeatureJobs | None = None
        self.tiles: TileJobs | None = None
        self.slides: SlideJobs | None = None
        self.predict: PredictJobs | None = None
        if self.cohorts and not self.archive:
            for name in self.cohorts.skipped:
                _log.warning("Warning, cohort '%s': skipped, as its `path` is not set.", name)
            self.features = FeatureJobs(self.cohorts, bool(self.gpus))
            self.tiles = TileJobs(self.cohorts, bool(self.gpus))
            self.slides = SlideJobs(self.cohorts, bool(self.gpus))
            self.predict = PredictJobs(self.cohorts, self.slides, bool(self.gpus))
        self.chapters = self._chapters()
        self.report = ReportJobs(settings, self.chapters)
        self.archives = ArchiveJobs(settings, self.report.target(), self.root)
        self.checks = CheckJobs(self.synthetic, self.cohorts, self.slides)
        self.unpack = unpacking(self.archive) if self.archive else None
        self.stages = self._stages()
        self._last = self.stages[0]
        self.maker, self.needs = cache(self._maker), cache(self._needs)

    def _stages(self) -> list[Stage]:
        stages = [*stages_of(self.report), *self.report.drawings]
        if self.cohorts:
            archived = self.archive.files if self.archive else {}
            lacking = [
                n for n in self.cohorts.available if f"slides/{n}/answer.csv" not in archived
            ]
            stages += stages_of(AnswerJobs(self.cohorts.study, lacking))
        if self.unpack:
            return [self.unpack, *stages]
        stages += [*stages_of(self.archives), *stages_of(self.checks), *stages_of(self.synthetic)]
        if self.features and self.tiles and self.slides and self.predict:
            stages += [*self.features.demos, *self.features.tables, *self.tiles.assemblies]
            for jobs in (self.features, self.tiles, self.slides, self.predict):
                stages += stages_of(jobs)
        return stages

    def stages_that_run(self, *ways: Runs) -> list[Stage]:
        return [stage for stage in self.stages if stage.runs in ways]

    def target(self, name: str) -> list[str]:
        """The outputs of a named target. It is an error if there are none."""
        if name in ("figures", "tables"):
            return [f for e in self.report.exhibits if e.stem.startswith(name) for f in e.files]
        if files := self.report.target(name):
            return files + (self._deleted_bags() if name == "features" else [])
        if name == "synthetic":
            why = "the config has no `synthetic` section. Add one"
        elif self.cohorts is None:
            why = "the config has no `slides` section. Add one that lists a cohort"
        elif self.predict and self.cohorts.available:
            why = self.predict.predictions.why_none
        else:
            why = (
                f"no cohort has its files. Set `path` for {' or '.join(self.cohorts.skipped)} "
                "under `slides.cohorts`; for CAMELYON, `download: discard` fetches the slides"
            )
        raise InputError(f"nothing to do for `{name}`: {why}.")

    def _deleted_bags(self) -> list[str]:
        """No other target brings them back while what was made from them stands."""
        if not (self.cohorts and self.features):
            return []
        bags = (bag for name in self.cohorts.available for bag in self.cohorts.bags(name))
        deleted = (bag for bag in bags if not Path(self.path(bag)).exists())
        return list(dict.fromkeys(self.batch_of(bag) or bag for bag in deleted))

    def path(self, file: str) -> str:
        """From the working directory."""
        return (file[2:] if file.startswith("./") else f"{self.root}/{file}").rstrip("/")

    def record(self, job: Job) -> str:
        return f"{self.root}/records/{job.name}.json"

    def brief(self, job: Job, is_due: Callable[[Job], bool] = lambda _: True) -> dict[str, Any]:
        """All that a job's script is told, as plain values. Of its members, it has those due."""
        needs = self.needs(job)
        return {
            "params": {**needs.params, **needs.hints},
            "fit": self.settings.fit.model_dump(),
            "root": self.root,
            "stage": job.stage.name,
            "script": job.stage.script,
            "wildcards": dict(job.values),
            "name": job.name,
            "key": job.key(needs),
            "made": [(f, self.record(self.maker(f))) for f in needs.files if isinstance(f, str)],
            "given": [file.path for file in needs.files if isinstance(file, Given)],
            "members": [self.brief(m) | self.files(m) for m in filter(is_due, needs.members)],
        }

    def files(self, job: Job) -> dict[str, Any]:
        """Its inputs and outputs by name, as paths, for a job that Snakemake does not tell."""
        needs, wildcards = self.needs(job), dict(job.values)

        def paths(files: File | Sequence[File]) -> Any:
            if isinstance(files, str | Given):
                return files.path if isinstance(files, Given) else self.path(files)
            return list(map(paths, files))

        def filled(patterns: str | Sequence[str]) -> Any:
            if isinstance(patterns, str):
                return self.path(patterns.format_map(wildcards))
            return list(map(filled, patterns))

        inputs = {**needs.inputs, "implied": needs.implied}
        return {
            "input": {name: paths(files) for name, files in inputs.items()},
            "output": {name: filled(patterns) for name, patterns in job.stage.outputs.items()},
        }

    def batch_of(self, file: File) -> str | None:
        """What to wait for in place of a file whose job is a member of another."""
        if self.features and isinstance(file, str):
            return self.features.batch_of(self.maker(file))
        return None

    def _maker(self, file: str) -> Job:
        for stage in (self._last, *self.stages):  # files come in long lists of one kind
            if (wildcards := stage.match(file)) is not None:
                self._last = stage
                return Job.of(stage, wildcards)
        raise InputError(f"nothing in this run makes {self.path(file)}.")

    def _needs(self, job: Job) -> Needs:
        return job.stage.needs(**dict(job.values))

    def _chapters(self) -> list[Chapter]:
        studies, cohorts, archive = self.synthetic.studies, self.cohorts, self.archive
        chapters = [shifted_mean.chapter(studies["synthetic"])] if "synthetic" in studies else []
        chapters += gap.chapters(studies) + gap.assumption_chapters(self.synthetic.assumptions)
        chapters += findings.chapters(studies)
        summed_up = []
        if cohorts and cohorts.available:
            stored = [
                n
                for n in cohorts.available
                if archive and f"slides/{n}/facts.json" in archive.files
            ]
            studied = [cohorts[name] for name in (self.slides.studied if self.slides else stored)]
            first = archive is not None and archive.has_first_measures
            chapters += [] if first else own_report.chapters(cohorts.study, studied)
            chapters.append(features_chapter(list(cohorts.available.values()), cohorts.skipped))
            chapters += [] if first else [understood_chapter()]
            summed_up = [] if first else studied
            chapters += overview.chapters(cohorts.study, studied)
            chapters += bayes_mil.chapters(cohorts.study, studied, first)
        if self.predict and self.predict.predictions.pairs:
            chapters.append(self.predict.predictions.chapter())
        whole = studies, self.settings.slides, summed_up
        chapters = summary.chapters(*whole) + leaderboard.chapters(*whole) + chapters
        if archive:
            return [replace(c, files=[f for f in c.files if f in archive.files]) for c in chapters]
        return chapters
