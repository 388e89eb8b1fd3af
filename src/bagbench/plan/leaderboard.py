"""What a run puts on the leaderboard, and which of the rivals' sets and models join it."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bagbench.cohorts.splits import PARTS
from bagbench.config.cohorts import Cohort
from bagbench.config.own_source import base_names, describe_models
from bagbench.config.registry import FLOOR, is_own
from bagbench.config.root import Config
from bagbench.config.synthetic import Replicates
from bagbench.io.errors import InputError, refuse_all, suggest
from bagbench.io.names import number
from bagbench.plan.slides import SlideJobs
from bagbench.plan.synthetic import SyntheticJobs
from bagbench.plan.wildcards import Row
from bagbench.report.exhibit import Chapter
from bagbench.report.privacy import private_cohorts
from bagbench.report.words import listed
from bagbench.runtime.archive import Archive
from bagbench.runtime.leaderboard import Rivals
from bagbench.runtime.settings import Settings
from bagbench.studies.leaderboard import exhibits, sets
from bagbench.studies.leaderboard.fingerprints import digest
from bagbench.studies.shifted_mean.design import plan_studies

_log = logging.getLogger(__name__)


def excuse_rivals(values: Mapping[str, Any]) -> None:
    """Let a config that trains other models list rivals whose code is not installed."""
    with suppress(InputError, KeyError, TypeError):  # the check of the config tells those
        board = values["leaderboard"]
        stored = Rivals(board["rivals"]).sets.values() if board["models"] is not None else ()
        for name in filter(is_own, {k["of"] for s in stored for k in s["models"].values()}):
            try:
                base_names(name, Path.cwd())
            except InputError:
                describe_models({name: []})


class Field:
    """The rivals that stay, and the config that is left to run."""

    def __init__(self, settings: Config) -> None:
        board, slides = settings.leaderboard, settings.slides
        self.rivals, cohorts = Rivals(board.rivals), slides.cohorts if slides else []
        self.is_asked = "leaderboard" in settings.model_fields_set
        own = Path("results", settings.name, "leaderboard.zip")
        if self.rivals.archive and self.rivals.archive.path.resolve() == own.resolve():
            raise InputError(
                f"{own} is rewritten by this run. Give a copy as `leaderboard.rivals`."
            )

        named = {cohort: source for source, own in board.sources.items() for cohort in own}
        if unknown := sorted(named.keys() - (names := [cohort.name for cohort in cohorts])):
            advice = suggest(unknown[0], names)
            raise InputError(f"leaderboard.sources: there is no cohort '{unknown[0]}'. {advice}")
        stored = {name: about["source"] for name, about in self.rivals.sets.items()}
        self.sources = stored | sets.sources_of(cohorts, named, stored)

        written = sets.of_generators(plan_studies(settings), smoke=True)
        written |= sets.of_cohorts(slides, cohorts) if slides else {}
        self._listed = {model for about in written.values() for model in about["models"]}
        self._entering = board.models
        self.kept: dict[str, dict[str, Any]] = {}
        for name, about in self.rivals.sets.items():
            wanted = about if board.keep == "all" else written.get(name, {"models": {}})
            if models := [model for model in about["models"] if model in wanted["models"]]:
                self.kept[name] = {"source": self.sources[name], "models": models}

        self.absent = [cohort.name for cohort in cohorts if board.rivals and _is_absent(cohort)]
        self.settings = self._narrowed(settings) if self.is_asked else settings

    def _trained(self, models: Sequence[str]) -> list[str]:
        if self._entering is None:
            return list(models)
        return [model for model in self._entering if model in models or model not in self._listed]

    def _narrowed(self, settings: Config) -> Config:
        synthetic, gap, slides = settings.synthetic, settings.gap, settings.slides
        if synthetic and self._entering is not None:
            only = {"models": self._trained(synthetic.models), "replicates": Replicates()}
            synthetic = synthetic.model_copy(update=only) if only["models"] else None
        if gap and self._entering is not None:
            each = ((g, self._trained(g.models or gap.models)) for g in gap.generators)
            left = [g.model_copy(update={"models": models}) for g, models in each if models]
            gap = gap.model_copy(update={"generators": left, "assumptions": None}) if left else None
        if slides:
            lists = {c.name: self._trained(c.models or slides.models) for c in slides.cohorts}
            here = [c for c in slides.cohorts if lists[c.name] and c.name not in self.absent]
            needed = {name for cohort in here for name in (cohort.name, cohort.bags_of)}
            cohorts = [
                cohort.model_copy(update={"models": lists[cohort.name] or [FLOOR]})
                for cohort in slides.cohorts
                if cohort.name in needed
            ]
            slides = slides.model_copy(update={"cohorts": cohorts}) if cohorts else None
        return settings.model_copy(update={"synthetic": synthetic, "gap": gap, "slides": slides})


def _is_absent(cohort: Cohort) -> bool:
    path = None if getattr(cohort, "download", None) else cohort.path
    return not cohort.available or (path is not None and not Path(path).expanduser().exists())


class LeaderboardJobs:
    def __init__(
        self,
        field: Field,
        synthetic: SyntheticJobs,
        slides: SlideJobs | None,
        cohorts: Sequence[Cohort],
        archive: Archive | None,
    ) -> None:
        """`cohorts` are those that are studied, and `archive` is what this run redraws."""
        self._field, self._synthetic, self._slides = field, synthetic, slides
        self._rivals, self._archive = field.rivals.only(field.kept), archive
        self.is_stored = archive is not None and sets.SCORES in archive.files
        found = sets.of_generators(synthetic.studies, smoke=field.is_asked)
        found |= sets.of_cohorts(study, cohorts) if (study := field.settings.slides) else {}
        self._sets = {
            n: s | {"source": field.sources.get(n, s["source"])} for n, s in found.items()
        }

    def chapters(self) -> list[Chapter]:
        if self._archive and self.is_stored:
            return exhibits.ranks(json.loads(*self._archive.read([sets.SCORES])), [], True)
        shown = self._sets or self._rivals
        return exhibits.ranks(shown, list(self._remarks()), self._field.is_asked)

    def _remarks(self) -> Iterator[str]:
        field, ours = self._field, self._sets
        if field.absent:
            yield f"Skipped, as their `path` has no files here: {listed(field.absent)}."
        if others := [n for n in field.kept if ours and n not in ours and n not in field.absent]:
            yield f"Skipped, as this run has no such sets: {'; '.join(others)}."
        if field.rivals.archive and (new := [name for name in ours if name not in field.kept]):
            yield f"The rivals did not run on: {'; '.join(new)}."
        old = ((ours[n], about["models"]) for n, about in field.kept.items() if n in ours)
        if again := {m for own, models in old for m in models if m in own["models"]} - {"bayes"}:
            yield f"Trained again, in place of the archived results: {listed(sorted(again))}."

    def write_leaderboard(self) -> Settings:
        field, config = self._field, self._field.settings
        if not (self._sets or field.kept):
            raise InputError("this config has no set to rank. Add a generator, or label a cohort.")
        refuse_all("the rivals and this run cannot be compared", list(self._conflicts()))
        designs = {} if self._archive else {name: self._design(name) for name in self._sets}
        field.rivals.require_same(designs)
        ours = self._sets | {name: self._sets[name] | {"design": d} for name, d in designs.items()}
        for remark in self._remarks():
            _log.warning("Leaderboard. %s", remark)
        hidden = private_cohorts(config.model_dump(mode="json")) - field.rivals.fingerprints.keys()
        private = [] if config.export.ids == "keep" else sorted(hidden & ours.keys())
        archive = field.rivals.archive
        values = {"sets": ours, "kept": field.kept, "private": private}
        return Settings(1, values, files=[str(archive.path)] if archive else [])

    def inputs(self) -> list[Row]:
        files = []
        for about in self._sets.values():
            results = about.get("runs", ["facts.json", "splits.csv", "predictions.csv"])
            data = [] if self._archive else [about["data"]]
            files += [f"{about['folder']}/{file}" for file in [*results, *data]]
        return [{"file": file} for file in dict.fromkeys(files)]

    def _conflicts(self) -> Iterator[str]:
        classes = {m: k["of"] for about in self._sets.values() for m, k in about["models"].items()}
        for name, about in self._rivals.items():
            ours = self._sets.get(name, {}).get("models", {})
            if ours and name not in self._field.rivals.fingerprints:
                fix = "Make it again with `export: {ids: keep}`, or rename the cohort."
                yield f"the archive has only the scores of '{name}', which may be private. {fix}"
            for model, rival in (pair for pair in about["models"].items() if pair[0] not in ours):
                if classes.get(model, rival["of"]) != rival["of"]:
                    yield f"'{model}' is the name of a rival, a {rival['of']}. Rename your model."
                if not all(sets.shared_seeds(rival, own) for own in ours.values() if own["seeds"]):
                    yield f"'{model}' has the seeds {rival['seeds']}. Add one of them to `seeds`."

    def _design(self, name: str) -> dict[str, Any]:
        """The part of a set's fingerprint that needs no bags."""
        if plan := self._synthetic.studies.get(folder := self._sets[name]["folder"]):
            study, delta = plan.settings, plan.settings.size_sweep.delta
            data = study.data.model_dump(mode="json", exclude_defaults=True)
            version = self._synthetic.generate_test_bags(folder, number(delta)).version
            return {"`data`": data, "`delta`": delta, "`n_test`": study.n_test, "version": version}
        assert self._slides
        folds, facts = self._slides.folds_of(name), self._slides.facts(name, "", "")
        members, first = sorted(folds.members), dict[str, int]()
        places = {member.slide_id: place for place, member in enumerate(members)}
        parts = (f[part] for f in (r.fold(folds.members) for r in folds.recipes) for part in PARTS)
        return {
            "task": facts["kind"],
            "unit": facts["unit"],
            "positions": facts["has_positions"],
            "number of bags": len(members),
            "labels": digest([(float(m.label), float(m.time or 0)) for m in members]),
            "patients": digest([first.setdefault(m.case_id, len(first)) for m in members]),
            "splits": digest([sorted(places[m.slide_id] for m in part) for part in parts]),
        }
