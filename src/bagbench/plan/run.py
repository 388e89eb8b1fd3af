"""From a config to the parts that answer for each rule, and to the named targets."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bagbench.config.cohorts import Cohort
from bagbench.config.models import models_in
from bagbench.config.own_source import describe_models
from bagbench.config.root import check_config
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.plan.check import CheckJobs
from bagbench.plan.clinical import ClinicalJobs
from bagbench.plan.cohorts import Cohorts, with_scans
from bagbench.plan.devices import Devices
from bagbench.plan.features import FeatureJobs
from bagbench.plan.leaderboard import Field, LeaderboardJobs, excuse_rivals
from bagbench.plan.predict import PredictJobs
from bagbench.plan.report import ReportJobs
from bagbench.plan.slides import SlideJobs
from bagbench.plan.stored_bags import StoredBags
from bagbench.plan.synthetic import SyntheticJobs
from bagbench.plan.tiles import TileJobs
from bagbench.report.exhibit import Chapter
from bagbench.runtime.archive import Archive
from bagbench.runtime.settings import SettingsFiles
from bagbench.studies.ablation import exhibits as ablation
from bagbench.studies.bayes_mil import exhibits as bayes_mil
from bagbench.studies.bayes_mil import overview
from bagbench.studies.findings import exhibits as findings
from bagbench.studies.gap import exhibits as gap
from bagbench.studies.leaderboard import exhibits as leaderboard
from bagbench.studies.own_cohort import report as own_report
from bagbench.studies.own_cohort.exhibits import check_chapter, features_chapter
from bagbench.studies.shifted_mean import exhibits as shifted_mean
from bagbench.studies.summary import exhibits as summary

_log = logging.getLogger(__name__)


class Plan:
    """With `redraw`, an archive stands in for every job that needs data or weights."""

    def __init__(self, values: Mapping[str, Any], files: Sequence[StrPath] = ()) -> None:
        excuse_rivals(values)
        settings = check_config(values, files)
        self.archive = Archive.open(settings.redraw) if settings.redraw else None
        if self.archive:
            describe_models(self.archive.own_models)
            name = f"{str(self.archive.settings.get('name'))[:90]}-redrawn"  # never over its run
            settings = check_config(
                self.archive.settings | {"name": name, "redraw": settings.redraw}
            )
        field = Field(settings)
        settings = field.settings
        if settings.slides and not self.archive:
            settings = settings.model_copy(update={"slides": with_scans(settings.slides)})
        self.settings, self.root = settings, f"results/{settings.name}"
        shared = settings.fit.model_dump(include={"device", "tf32", "checkpoint_seconds"})
        self.files = SettingsFiles(self.root, shared | {"rivals": settings.leaderboard.rivals})
        self.devices = devices = Devices(settings.fit, models_in(settings))
        self.synthetic = SyntheticJobs(settings, devices)
        self.cohorts = Cohorts(settings.slides, self.root) if settings.slides else None
        self.features: FeatureJobs | None = None
        self.tiles: TileJobs | None = None
        self.slides: SlideJobs | None = None
        self.predict: PredictJobs | None = None
        self.clinical: ClinicalJobs | None = None
        self.stored: StoredBags | None = None
        if self.cohorts and not self.archive:
            for name in self.cohorts.skipped:
                _log.warning("Warning, cohort '%s': skipped, as its `path` is not set.", name)
            self.features = FeatureJobs(self.cohorts, bool(devices.gpus))
            self.tiles = TileJobs(self.cohorts, self.features, bool(devices.gpus))
            self.slides = SlideJobs(self.cohorts, devices)
            self.predict = PredictJobs(self.cohorts, self.slides, devices)
            self.clinical = ClinicalJobs(self.cohorts, self.slides)
            self.stored = StoredBags(self.cohorts, self.features, self.tiles, self.files)
        studied = self._studied()
        first = self.archive is not None and self.archive.has_first_measures
        ranked = [] if first else studied
        self.leaderboard = LeaderboardJobs(field, self.synthetic, self.slides, ranked, self.archive)
        self.chapters = self._chapters(studied, first)
        self.report = ReportJobs(settings, self.chapters, self.root, self.archive)
        self.checks = CheckJobs(
            self.synthetic, self.cohorts, self.slides, self.clinical, self.stored
        )

    def target(self, name: str) -> list[str]:
        """The outputs of a named target, under the results folder. It is an error to have none."""
        if name == "all":
            return [*self.report.target(), "index.html"]
        if name == "leaderboard":
            return list(dict.fromkeys([*self.report.target(name), "leaderboard.zip"]))
        if name in ("figures", "tables"):
            return [file for file in self.report.target() if file.startswith(f"{name}/")]
        if files := self.report.target(name):
            return files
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

    def closing(self, since: float) -> Iterator[str]:
        """The scores and the page that a run has made `since` it started."""
        root = Path(self.root)

        def is_new(file: str) -> bool:
            return (root / file).exists() and (root / file).stat().st_mtime >= since

        studies = [name for name in self.synthetic.studies if is_new(f"{name}/summary.csv")]
        cohorts = [f"slides/{name}" for name in (self.slides.studied if self.slides else ())]
        cohorts = [f for f in cohorts if is_new(f"{f}/answer.csv") and is_new(f"{f}/summary.csv")]
        if studies or cohorts or is_new("tables/leaderboard.md"):
            from bagbench.studies import final_scores  # planning does without pandas

        for name in studies:
            delta = self.synthetic.studies[name].settings.size_sweep.delta
            yield f"{name}\n{final_scores.synthetic_scores(root / name, delta)}"
        for folder in cohorts:
            assert self.settings.slides
            level = self.settings.slides.bootstrap.level
            has_baselines = is_new(f"{folder}/baselines.csv")
            yield f"{folder}\n{final_scores.cohort_scores(root / folder, level, has_baselines)}"
        if is_new("tables/leaderboard.md"):
            yield f"leaderboard\n{final_scores.standings(root / 'tables/leaderboard.md')}"
        if is_new("index.html"):
            yield f"The results are in {(root / 'index.html').resolve()}"

    def _studied(self) -> list[Cohort]:
        found = self.cohorts.available if self.cohorts else {}
        files = self.archive.files if self.archive else {}
        stored = [name for name in found if f"slides/{name}/facts.json" in files]
        return [found[name] for name in (self.slides.studied if self.slides else stored)]

    def _chapters(self, studied: list[Cohort], first: bool) -> list[Chapter]:
        """`first` says that the slide measures are in format 1."""
        studies, cohorts, archive = self.synthetic.studies, self.cohorts, self.archive
        chapters = [shifted_mean.chapter(studies["synthetic"])] if "synthetic" in studies else []
        chapters += gap.assumption_chapters(self.synthetic.assumptions)
        chapters += findings.chapters(studies)
        summed_up, own = [], []
        if cohorts and cohorts.available:
            if not first:
                pairs = self.predict.scored if self.predict else archive.scored if archive else []
                files = archive.files if archive else None
                own = own_report.chapters(cohorts.study, studied, pairs, files)
                chapters += own_report.further_chapters(cohorts.study, studied)
            chapters.append(features_chapter(list(cohorts.available.values()), cohorts.skipped))
            chapters += [] if first else [check_chapter()]
            summed_up = [] if first else studied
            chapters += overview.chapters(cohorts.study, studied)
            chapters += bayes_mil.chapters(cohorts.study, studied, first)
        if self.predict and self.predict.predictions.pairs:
            chapters.append(self.predict.predictions.chapter())
        if self.slides:
            names = "model.zip", "review.html"
            handed = [f"slides/{cohort}/{name}" for cohort in self.slides.studied for name in names]
            chapters.append(Chapter("To hand over", ("slides",), files=handed))
        whole = studies, self.settings.slides, summed_up
        place = int("synthetic" in studies)  # after the first paper's own figures
        ranks, gaps = self.leaderboard.chapters(), leaderboard.gaps(studies)
        opening = summary.chapters(*whole) + own + ablation.chapters(*whole)
        if ranks and ranks[0].leads:
            chapters = ranks + gaps + [replace(c, leads=False) for c in opening] + chapters
        else:
            chapters = opening + chapters[:place] + ranks + gaps + chapters[place:]
        if archive:
            return [replace(c, files=[f for f in c.files if f in archive.files]) for c in chapters]
        return chapters
