"""What a run says before it encodes a stored slide again, and when it must not start.

It stops if the cause is a change of ours, such as a new default, since the user expects no cost.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from bagbench.config.cohorts import BaseCohort
from bagbench.config.encoding import TISSUE_RULE, Tiling
from bagbench.io.errors import InputError
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.features import FeatureJobs
from bagbench.plan.tiles import TileJobs
from bagbench.runtime.records import Record, Records
from bagbench.runtime.settings import CHANGED, Settings, SettingsFiles

_SUPPLIED = ("size", "mpp", "saturation", "ink")  # by a protocol or a named encoder
_CAUSES_SHOWN = 5
_FORCED = "the command forces it, or a job before it"


class Notice(NamedTuple):
    text: str
    stops: bool = False


class Cause(NamedTuple):
    text: str
    can_stay: bool = True  # under `stored_bags: keep`
    is_ours: bool = False  # the user has changed nothing
    tiling: Mapping[str, Any] = {}  # the keys that had other values, with those values


class StoredBags:
    def __init__(
        self, cohorts: Cohorts, features: FeatureJobs, tiles: TileJobs, files: SettingsFiles
    ) -> None:
        self._cohorts, self._features, self._tiles, self._files = cohorts, features, tiles, files
        self._root, self._records = Path(cohorts.root), Records(cohorts.root)

    def notices(self, outputs: Collection[str] | None = None) -> list[Notice]:
        """For a run that makes these files; without them, for one that makes all that is due."""
        notices = []
        for name, cohort in self._cohorts.of_kind(BaseCohort).items():
            if not cohort.has_pictures or (outputs is not None and name not in self._cohorts.seen):
                continue
            jobs = self._jobs(name)
            if outputs is None:
                due = [job for job, own in jobs.items() if self._is_due(job, own)]
            else:
                due = [job for job, own in jobs.items() if f"{self._root}/{own.encodes}" in outputs]
            keeps = any(settings.keep for settings in jobs.values())
            notices += self._of_kept(name, jobs, due) if keeps else self._of_due(name, jobs, due)
        return notices

    def to_redraw(self) -> list[str]:
        """Under `slides/`, the files of each slide whose bag stays, and that lacks a picture."""
        found = []
        for name in self._cohorts.scanned:
            for slide in (bag.stem for bag in self._root.glob(f"slides/{name}/bags/*.parquet")):
                pictures = f"{name}/thumbnails/{slide}.jpg", f"{name}/tissue/{slide}.png"
                if all(self._is_whole(f"slides/{picture}") for picture in pictures):
                    continue
                with suppress(InputError):  # the slide has left the cohort
                    settings = self._features.encode_slide(name, slide)
                    if not self._is_due(f"encode_slide/{name}/{slide}", settings):
                        found += [f"{name}/bags/{slide}.parquet", *pictures]
        return found

    def _is_whole(self, name: str) -> bool:
        return (self._root / name).exists() and bool(
            (self._records.of_file(name) or {}).get("sha256")
        )

    def _is_due(self, job: str, settings: Settings) -> bool:
        if settings.keep:
            return not self._files.is_sound(job, settings)
        return bool(self._files.why_outdated(job, settings))

    def _jobs(self, cohort: str) -> dict[str, Settings]:
        if self._cohorts[cohort].of_tiles:
            shards = [row["shard"] for row in self._tiles.shards(cohort)]
            return {f"encode_tiles/{shard}": self._tiles.encode_tiles(shard) for shard in shards}
        if cohort in (scans := self._features.scans).cohorts:
            names = [row["slide"] for row in scans.encoded(cohort)]
            return {f"encode_scan/{cohort}/{s}": scans.encode_scan(cohort, s) for s in names}
        slides = [row["slide"] for row in self._cohorts.slides(cohort)]
        return {
            f"encode_slide/{cohort}/{s}": self._features.encode_slide(cohort, s) for s in slides
        }

    def _of_due(self, cohort: str, jobs: Mapping[str, Settings], due: list[str]) -> list[Notice]:
        causes = {job: cause for job in due if (cause := self._cause(cohort, job, jobs[job]))}
        if not causes:
            return []
        settings, count = self._cohorts[cohort], self._count(cohort, len(causes), len(jobs))
        stops = not settings.stored_bags and any(cause.is_ours for cause in causes.values())
        verb = "would" if stops else "will"
        lines = [f"Cohort '{cohort}': {count} {verb} be encoded again.", *_listed(causes)]
        encoder, scale = self._cohorts.study.encoder_of(settings), {"size", "mpp"}
        if encoder.card and any(c.is_ours and scale & c.tiling.keys() for c in causes.values()):
            meant = f"{encoder.card.size} px at {encoder.card.mpp:g} µm/px"
            lines.append(f"{encoder.name} is meant for patches of {meant}.")
        if staying := {job: cause for job, cause in causes.items() if cause.can_stay}:
            line = self._tiling_line(cohort, jobs, staying) or "stored_bags: keep"
            key = line.partition(":")[0]
            instead = f", in place of its `{key}`" if getattr(settings, key) else ""
            lines += [f"To keep the stored bags, give the cohort this line{instead}:", f"  {line}"]
        if any(cause.text == _FORCED for cause in causes.values()):
            lines.append("To keep those that are forced, leave out the `--force…` option.")
        if stops:
            lines += [
                "No run starts until you choose. To encode them again:",
                "  stored_bags: replace",
            ]
        return [Notice("\n  ".join(lines), stops)]

    def _of_kept(self, cohort: str, jobs: Mapping[str, Settings], due: list[str]) -> list[Notice]:
        """Under `stored_bags: keep`, no bag is replaced, and none joins bags that are outdated."""
        causes = {job: cause for job in jobs if (cause := self._cause(cohort, job, jobs[job]))}
        kept = {job: cause for job, cause in causes.items() if cause.can_stay}
        again = {job: causes[job] for job in due if job in causes}
        if due and (kept or any(cause.text == _FORCED for cause in again.values())):
            count = self._count(cohort, len(due), len(jobs))
            lines = [
                f"Cohort '{cohort}': {count} would be encoded, and it has `stored_bags: keep`.",
                *_listed(kept or again),
                "New bags would be unlike the kept ones. Leave those slides out, or have all "
                "encoded alike with `stored_bags: replace`."
                if kept
                else "Remove that line, or the `--force…` option.",
            ]
            return [Notice("\n  ".join(lines), stops=True)]
        if not kept:
            return self._of_due(cohort, jobs, due)
        count = self._count(cohort, len(kept), len(jobs))
        rest = ", so they may be unlike its others" if len(kept) < len(jobs) else ""
        head = f"Cohort '{cohort}': {count} keep bags that its settings would not make{rest}."
        return [Notice("\n  ".join([head, *_listed(kept)]))]

    def _count(self, cohort: str, part: int, whole: int) -> str:
        units = "shards of tiles" if self._cohorts[cohort].of_tiles else "slides"
        return (
            f"{part} of its {whole} {'scans' if cohort in self._features.scans.cohorts else units}"
        )

    def _cause(self, cohort: str, job: str, settings: Settings) -> Cause | None:
        """Why the job would run. None if it has made nothing that could be lost."""
        record, file = self._records.of_job(job), self._root / settings.encodes
        made = made_with(file)
        if "reason" in made or not (record or file.exists()):  # a bad slide costs nothing
            return None
        if not (record and self._files.is_sound(job, settings)):
            return Cause("the bag is damaged, or its record is lost, so no line keeps it", False)
        if not (reason := self._files.why_outdated(job, settings)):
            return Cause(_FORCED if file.exists() else "the bag was deleted, and is needed", False)
        if reason != CHANGED:
            return Cause(reason)
        if record.get("fault"):
            return Cause(record["fault"], is_ours=True)
        for then in earlier_settings(settings, made):
            if then.matches(record):
                return self._difference(cohort, then, settings, record)
        return Cause(_other_change(settings, made))

    def _difference(self, cohort: str, then: Settings, now: Settings, record: Record) -> Cause:
        old, new = then.values.get("tiling", {}), now.values.get("tiling", {})
        changed = {key: value for key, value in old.items() if value != new[key]}
        parts, is_edit = [], False
        for key, value in changed.items():
            tiling = self._cohorts.tiling(cohort)
            is_given = key in tiling.model_fields_set or new[key] != getattr(tiling, key)
            verb, is_edit = "is now" if is_given else "now defaults to", is_edit or is_given
            parts.append(f"`tiling.{key}` was {_yaml(value)} and {verb} {_yaml(new[key])}")
        was = then.values.get("fallback_mpp")
        if was != now.values.get("fallback_mpp") and not record.get("unused"):
            parts.append(f"the cohort's `mpp` was {_yaml(was or 'unset')}")
            is_edit = True
        if then.version != now.version:
            parts.append("bagbench has corrected how it encodes")
        text = (
            "; ".join(parts) or "`saturation: auto` and `ink: drop` now find tissue by a new rule"
        )
        return Cause(text, is_ours=not is_edit, tiling=changed)

    def _tiling_line(
        self, cohort: str, jobs: Mapping[str, Settings], causes: Mapping[str, Cause]
    ) -> str:
        """A `tiling` under which these bags are up to date, and all that are so now; or ""."""
        stored = {key: value for cause in causes.values() for key, value in cause.tiling.items()}
        if not stored:
            return ""
        own, now = self._cohorts[cohort].tiling, self._cohorts.tiling(cohort)
        if "size" in stored:  # which a named encoder does not take alone
            stored.setdefault("mpp", now.mpp)
        tiling = now.model_copy(update=stored)
        for job, settings in jobs.items():
            then = self._features.tiled_as(tiling, cohort, job.rpartition("/")[2])
            is_wanted = job in causes or not self._files.why_outdated(job, settings)
            if is_wanted and self._files.why_outdated(job, then):
                return ""
        given = {*stored, *(own.model_fields_set if own else ())}
        return f"tiling: {{{', '.join(f'{k}: {_yaml(v)}' for k, v in tiling if k in given)}}}"


def made_with(bag: Path) -> dict[str, Any]:
    """The settings that a bag states. Empty if it is gone or damaged, or is a shard of tiles."""
    if bag.exists():
        from bagbench.bags.store import read_header  # most plans do without Arrow

        with suppress(InputError):
            return dict(read_header(bag).settings)
    return {}


def earlier_settings(now: Settings, made: Mapping[str, Any]) -> Iterator[Settings]:
    """Those that a job may have had, with the same encoder. `made` is what its bag states.

    A deleted or bad bag states no tiling, so then the published defaults are tried.
    """
    options: list[Mapping[str, Any]] = [now.values]
    if "tiling" in now.values:
        own, published = now.values["tiling"], Tiling()
        choices = product(*({own[key], getattr(published, key)} for key in _SUPPLIED))
        tilings = [own | dict(zip(_SUPPLIED, choice, strict=True)) for choice in choices]
        if "tiling" in made:
            tilings = [{"ink": "keep"} | made["tiling"]]
        plain = {key: value for key, value in now.values.items() if key != "tissue_rule"}
        rules = [{}, *({"tissue_rule": rule} for rule in range(2, TISSUE_RULE + 1))]
        scales = dict.fromkeys([now.values["fallback_mpp"], made.get("mpp"), None])
        options = [
            plain | rule | {"tiling": tiling, "fallback_mpp": scale}
            for tiling, rule, scale in product(tilings, rules, scales)
        ]
    for version, values in product(range(now.version, 0, -1), options):
        yield replace(now, version=version, values=values)


def _other_change(settings: Settings, made: Mapping[str, Any]) -> str:
    if slicing := settings.values.get("slicing"):
        size = made.get("network", {}).get("input_size") or slicing["size"]
        if made and made["slicing"] != slicing | {"size": size}:
            return f"the bag is of {made['scale']}, and the settings differ"
        return "the encoder has changed, or else the scan's files"
    if made and settings.values["mpp"] not in (None, made["mpp"]):
        return f"the slide's `mpp` was {_yaml(made['mpp'])}"
    if made and bool(made.get("mask")) != bool(settings.hints["mask"]):
        return "the slide has gained or lost a mask"
    return "the encoder has changed" + (", or else the slide's own scale or origin" if made else "")


def _listed(causes: Mapping[str, Cause]) -> list[str]:
    counts = Counter(cause.text for cause in causes.values()).most_common()
    lines = [f"For {count}, {text}." for text, count in counts[:_CAUSES_SHOWN]]
    if rest := sum(count for _, count in counts[_CAUSES_SHOWN:]):
        lines.append(f"For {rest} more, `because` in their files under settings/ has the cause.")
    return lines


def _yaml(value: object) -> str:
    """To the last digit, as the line must give the very same number."""
    return str(value).removesuffix(".0")
