"""`leaderboard.zip`: each set's scores, fingerprint, splits and test predictions."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from bagbench.io.atomic import StrPath, write_text
from bagbench.io.errors import InputError, refuse_all
from bagbench.io.names import encode
from bagbench.report.words import listed
from bagbench.runtime.archive import Archive, write_zip
from bagbench.runtime.environment import environment
from bagbench.studies.leaderboard import fingerprints
from bagbench.studies.leaderboard.sets import SCORES, Sets

_FINGERPRINTS = "fingerprints.json"  # of the sets that have their predictions


class Rivals:
    """An archive's sets. Without a path there are none."""

    def __init__(self, path: StrPath | None) -> None:
        self.archive = Archive.open(path) if path else None
        self.sets: Sets = {}
        self.fingerprints: dict[str, dict[str, Any]] = {}
        if self.archive and self.archive.kind != "leaderboard":
            raise InputError(
                f"{path} is a run's archive, which has no rivals. As `leaderboard.rivals`, give "
                "the leaderboard.zip that lies beside it."
            )
        if self.archive:
            # All is read, so that damage shows before any training.
            contents = list(self.archive.read([SCORES, _FINGERPRINTS, *self.archive.files]))
            self.sets, self.fingerprints = map(json.loads, contents[:2])

    def arrays(self, name: str) -> dict[str, Any]:
        if not (self.archive and name in self.fingerprints):
            return {}
        return safetensors.numpy.load(*self.archive.read([_member(name)]))

    def among(self, sets: Sets) -> set[tuple[str, str]]:
        """Each folder and model of a run's `sets` for which no set lacks that rival."""
        found: dict[bool, set[tuple[str, str]]] = {True: set(), False: set()}
        for name, about in sets.items():
            rivals = self.sets.get(name, {}).get("models", {})
            for model, own in about["models"].items():
                found[own["of"] == rivals.get(model, {}).get("of")].add((about["folder"], model))
        return {pair for pair in found[True] - found[False] if pair[1] != "bayes"}

    def require_same(self, sets: Mapping[str, Mapping[str, Any]]) -> None:
        """Refuse each of our sets whose fingerprint, or that part of it, is not the rivals'."""
        problems = [
            f"'{name}' differs in: {listed(keys)}"
            for name, ours in sets.items()
            if (keys := fingerprints.differences(ours, self.fingerprints.get(name, ours)))
        ]
        refuse_all(
            f"the rivals in {self.archive and self.archive.path} had other data, so no score would "
            "compare. Use the files and settings that made it. To leave a set out, move its files "
            "or remove it from the config",
            problems,
        )


def write_leaderboard(
    outputs: Sequence[StrPath], root: Path, rivals: str | None, sets: Sets, private: Collection[str]
) -> None:
    """Write the scores of this run's `sets`, and the archive of those and the rivals' others.

    Rivals are scored again, on this run's labels and resamples. Of a `private` set, only the scores
    are archived. A redrawn set has no `design`, and so no fingerprint.
    """
    from bagbench.studies.leaderboard.contest import Contest  # planning does without SciPy

    old, contests = Rivals(rivals), {name: Contest.read(root, sets[name]) for name in sets}
    ours = {n: contests[n].fingerprint(root, s) for n, s in sets.items() if s["design"]}
    old.require_same(ours)
    version = environment()["packages"].get("bagbench")
    scores, arrays = dict(old.sets), {name: old.arrays(name) for name in old.sets}
    for name, about in sets.items():
        contest = contests[name]
        contest.outputs = arrays.get(name, {}) | contest.outputs
        trained = {m: k | {"bagbench": version} for m, k in about["models"].items()}
        models = scores.get(name, {}).get("models", {}) | trained
        scores[name] = {key: about[key] for key in ("kind", "source", "level")}
        scores[name]["metric"] = contest.task.metrics[contest.task.primary].name
        scores[name]["models"] = contest.scored(models, about["draws"], about["level"])
        arrays[name] = contest.outputs | {"splits": contest.parts}

    public = {n: f for n, f in (old.fingerprints | ours).items() if n not in private}
    members = {SCORES: json.dumps(scores).encode(), _FINGERPRINTS: json.dumps(public).encode()}
    for name in public:
        models = scores[name]["models"].items()
        keys = ["splits", *(f"{m}/{seed}" for m, known in models for seed in known["seeds"] or [0])]
        members[_member(name)] = safetensors.numpy.save({key: arrays[name][key] for key in keys})
    write_text(outputs[0], json.dumps({name: scores[name] for name in sets or scores}))
    about = {"settings": {"name": "leaderboard"}, "own_models": {}}  # for `redraw`
    write_zip(outputs[1], "leaderboard", members.items(), **about)


def _member(name: str) -> str:
    return f"sets/set-{encode(name)}.safetensors"
