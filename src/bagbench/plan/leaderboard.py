"""What a run puts on the leaderboard, and what it leaves to the archived rivals."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bagbench.cohorts.splits import PARTS
from bagbench.config.cohorts import Cohort
from bagbench.config.own_source import base_names, describe_models
from bagbench.config.registry import FLOOR, is_own, model_of
from bagbench.config.root import Config
from bagbench.config.synthetic import Replicates
from bagbench.io.errors import InputError, refuse_all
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
    """Let a config list rivals whose code is not installed."""
    with suppress(InputError, KeyError, TypeError):  # the check of the config tells those
        stored = Rivals(values["leaderboard"]["rivals"]).sets.values()
        for name in filter(is_own, {k["of"] for s in stored for k in s["models"].values()}):
            try:
                base_names(name, Path.cwd())
            except InputError:
                describe_models({name: []})


class Field:
    """The rivals, the sets as the config has `written` them, and the config that is left to run."""

    def __init__(self, settings: Config) -> None:
        board, slides = settings.leaderboard, settings.slides
        self.rivals, cohorts = Rivals(board.rivals), slides.cohorts if slides else []
        self.is_asked, self._only = "leaderboard" in settings.model_fields_set, board.models
        own = Path("results", settings.name, "leaderboard.zip")
        if self.rivals.archive and self.rivals.archive.path.resolve() == own.resolve():
            raise InputError(f"{own} is rewritten by this run. As `rivals`, give a copy of it.")

        stored = {name: about["source"] for name, about in self.rivals.sets.items()}
        self.sources = sets.sources_of(cohorts, stored, board.sources) | stored
        self.written = sets.of_generators(plan_studies(settings), smoke=True)
        self.written |= sets.of_cohorts(slides, cohorts) if slides else {}
        self.spared = self.rivals.among(self.written) if self._only is None else set()
        self.absent = [cohort.name for cohort in cohorts if stored and _is_absent(cohort)]
        self.settings = settings if self._only is None and not stored else self._narrowed(settings)
        for model in self._only or ():
            its = [name for name, about in self.written.items() if model in about["models"]]
            if its and set(its) <= set(self.absent):
                raise InputError(
                    f"leaderboard.models: '{model}' is trained only on the sets that list it, "
                    f"and their files are not here: {listed(its)}. To train it on every set, enter "
                    f"it as a variant, such as {{name: mine, model: {model_of(model)}}}."
                )

    def _trained(self, folder: str, models: list[str]) -> list[str]:
        if self._only is None:
            return [model for model in models if (folder, model) not in self.spared]
        known = {model for about in self.written.values() for model in about["models"]}
        return [model for model in self._only if model in models or model not in known]

    def _entered(self, study: str, shared: list[str], places: list[Any]) -> list[Any]:
        """Generators or cohorts with the models to train. A new `shared` one joins them all."""
        stored = (about["models"] for about in self.rivals.sets.values())
        known = {m for models in stored if ("bayes" in models) == (study == "gap") for m in models}
        known.update(*(place.models or () for place in places))
        new = [model for model in shared if model not in known]
        lists = [place.models + new if place.models else shared for place in places]
        return [
            place.model_copy(update={"models": self._trained(f"{study}/{place.name}", models)})
            for place, models in zip(places, lists, strict=True)
        ]

    def _narrowed(self, settings: Config) -> Config:
        synthetic, gap, slides = settings.synthetic, settings.gap, settings.slides
        if synthetic and (own := self._trained("synthetic", synthetic.models)) != synthetic.models:
            only = {"models": own, "replicates": Replicates()}
            synthetic = synthetic.model_copy(update=only) if own else None
        if gap:
            left = [g for g in self._entered("gap", gap.models, gap.generators) if g.models]
            rest = {"generators": left, "assumptions": None if self._only else gap.assumptions}
            gap = gap.model_copy(update=rest) if left else None
        if slides:
            every = self._entered("slides", slides.models, slides.cohorts)
            here = [c for c in every if c.models and c.name not in self.absent]
            needed = {name for cohort in here for name in (cohort.name, cohort.bags_of)}
            kept = (c if c.models else c.model_copy(update={"models": [FLOOR]}) for c in every)
            cohorts = [cohort for cohort in kept if cohort.name in needed]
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
        self._rivals, self._archive = field.rivals, archive
        self.is_stored = archive is not None and sets.SCORES in archive.files
        self._sets = sets.of_generators(synthetic.studies, smoke=field.is_asked)
        self._sets |= sets.of_cohorts(study, cohorts) if (study := field.settings.slides) else {}
        for name, about in self._sets.items():
            about["source"] = field.sources.get(name, about["source"])

    def chapters(self) -> list[Chapter]:
        if self._archive and self.is_stored:
            return exhibits.ranks(json.loads(*self._archive.read([sets.SCORES])), [], True)
        shown = self._sets or self._rivals.sets
        return exhibits.ranks(shown, list(self._remarks()), self._field.is_asked)

    def _remarks(self) -> Iterator[str]:
        field, ours, theirs = self._field, self._sets, self._rivals.sets
        if field.absent:
            yield f"Skipped, as their `path` has no files here: {listed(field.absent)}."
        if others := [n for n in theirs if ours and n not in ours and n not in field.absent]:
            hint = "presets/leaderboard.yaml defines the sets of the shipped archive"
            yield f"Skipped, as this run trains nothing on them: {'; '.join(others)}. ({hint}.)"
        if theirs and (new := [name for name in ours if name not in theirs]):
            yield f"The rivals did not run on: {'; '.join(new)}."
        if spared := listed(sorted({model for _, model in field.spared})):
            yield f"Taken from the archive: {spared}. `leaderboard.models` trains a model again."
        old = ((ours[n], about["models"]) for n, about in theirs.items() if n in ours)
        if again := {m for own, models in old for m in models if m in own["models"]} - {"bayes"}:
            yield f"Trained again, in place of the archived results: {listed(sorted(again))}."

    def write_leaderboard(self) -> Settings:
        config, rivals = self._field.settings, self._rivals
        if not (self._sets or rivals.sets):
            raise InputError("this config has no set to rank. Add a generator, or label a cohort.")
        refuse_all("the rivals and this run cannot be compared", list(self._conflicts()))
        designs = {} if self._archive else {name: self._design(name) for name in self._sets}
        rivals.require_same({n: s["design"] for n, s in self._field.written.items()} | designs)
        ours = {name: about | {"design": designs.get(name)} for name, about in self._sets.items()}
        for remark in self._remarks():
            _log.warning("Leaderboard. %s", remark)
        public, cohorts = {None, *config.leaderboard.public}, getattr(config.slides, "cohorts", ())
        shared = {c.name for c in cohorts if {c.path, c.splits, *c.label_tables} <= public}
        hidden = private_cohorts(config.model_dump(mode="json")) - {*shared, *rivals.fingerprints}
        private = [] if config.export.ids == "keep" else sorted(hidden)
        files = [str(rivals.archive.path)] if rivals.archive else []
        return Settings(2, {"sets": ours, "private": private}, files=files)

    def inputs(self) -> list[Row]:
        files = []
        for about in self._sets.values():
            results = about.get("runs", ["facts.json", "splits.csv", "predictions.csv"])
            data = [] if self._archive else [about["data"]]
            files += [f"{about['folder']}/{file}" for file in [*results, *data]]
        return [{"file": file} for file in dict.fromkeys(files)]

    def _conflicts(self) -> Iterator[str]:
        classes = {m: k["of"] for about in self._sets.values() for m, k in about["models"].items()}
        for name, about in self._rivals.sets.items():
            ours = self._sets.get(name, {}).get("models", {})
            if ours and name not in self._rivals.fingerprints:
                fix = "Make it again with its paths in `leaderboard.public`, or rename the cohort."
                yield f"the archive has only the scores of '{name}', which may be private. {fix}"
            for model, rival in (pair for pair in about["models"].items() if pair[0] not in ours):
                if classes.get(model, rival["of"]) != rival["of"]:
                    yield f"'{model}' is the name of a rival, a {rival['of']}. Rename your model."
                if not all(sets.shared_seeds(rival, own) for own in ours.values() if own["seeds"]):
                    yield f"'{model}' has the seeds {rival['seeds']}. Add one of them to `seeds`."

    def _design(self, name: str) -> dict[str, Any]:
        """The part of a set's fingerprint that needs no bags."""
        if design := (about := self._sets[name])["design"]:
            job = self._synthetic.generate_test_bags(about["folder"], number(design["`delta`"]))
            return {**design, "version": job.version}
        assert self._slides
        folds, facts = self._slides.folds_of(name), self._slides.facts(name, "", "")
        members, first = sorted(folds.members), dict[str, int]()
        places = {member.slide_id: place for place, member in enumerate(members)}
        parts = (f[part] for f in (r.fold(folds.members) for r in folds.recipes) for part in PARTS)
        pool = self._slides.pool_size(name)  # other pools give composed bags the same labels
        return ({"number of patches": pool} if pool else {}) | {
            "task": facts["kind"],
            "unit": facts["unit"],
            "positions": facts["has_positions"],
            "number of bags": len(members),
            "labels": digest([(float(m.label), float(m.time or 0)) for m in members]),
            "patients": digest([first.setdefault(m.case_id, len(first)) for m in members]),
            "splits": digest([sorted(places[m.slide_id] for m in part) for part in parts]),
        }
