"""A record of version 2 has a key: a digest of a version, the inputs' names and the values."""

import hashlib
import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from bagbench.config.compose import Compose
from bagbench.io.names import slide_file
from bagbench.migrations.earlier import Earlier
from bagbench.migrations.imports import import_fault, is_table_kept

_LISTS = ("list_slides", "list_training_slides")
_IMPORTS = ("import_bag", "import_table")
# The versions that these had then. Their files stay unless a check below finds them wrong.
_RAISED = dict.fromkeys([*_LISTS, "import_bag"], 1) | {"import_table": 2}
_ADDED = {
    "list_slides": "owner",
    "list_training_slides": "owner",
    "assemble_bags": "shards",
    "import_table": "contents",
}
_LEFT_OUT: dict[str, list[tuple[str, object]]] = {  # where they had these values
    "tiling": [("ink", "keep")],
    "data": [("lesion", "block"), ("kinds", 1), ("rule", "presence"), ("offset", 0)],
    "recipe": [("ignores_names", False)],
    "protocol": [("clip", None)],
}


def is_kept(old: Earlier) -> bool | str:
    if old.rule == "import_table" and (verdict := is_table_kept(old)) is not True:
        return verdict
    if old.record.get("key") not in _keys(old):
        first = old._replace(settings=replace(old.settings, version=1))
        if "encoder" in old.settings.hints and old.record.get("key") in _keys(first):
            return "the last release did not prepare patches for that encoder as its makers say to"
        return False
    if old.rule in _LISTS and (fault := _list_fault(old)):
        return fault
    if old.rule in _IMPORTS:
        return import_fault(old) or True
    if old.rule == "assemble_bags":
        shards = [f"tiles/{row['shard']}.parquet" for row in old.settings.values["shards"]]
        return bool(old.record["inputs"] == shards)
    if "owner" in old.settings.values:
        folder = f"slides/{old.settings.values['owner']}/"
        return all(name.startswith(folder) for name in old.record["inputs"])
    return True


def _keys(old: Earlier) -> list[str]:
    """Those that today's settings would have had. A user's file stood anywhere as a null."""
    values = {k: v for k, v in old.settings.values.items() if k != _ADDED.get(old.rule)}
    if old.rule == "encode_slide" and not values["origin"]:
        del values["origin"]
    if old.rule == "assemble_bags":
        values["compose"] = values["compose"] or Compose().model_dump()
    for part in values.keys() & _LEFT_OUT:
        values[part] = {k: v for k, v in values[part].items() if (k, v) not in _LEFT_OUT[part]}
    version, keys = _RAISED.get(old.rule, old.settings.version), []
    inputs, nulls = old.record["inputs"], len(old.settings.files) + (old.rule == "import_table")
    for places in combinations(range(len(inputs) + nulls), nulls):
        names = list(inputs)
        for place in places:
            names.insert(place, None)
        text = json.dumps([version, names, values], sort_keys=True)
        keys.append(hashlib.sha256(text.encode()).hexdigest()[:24])
    return keys


def _list_fault(old: Earlier) -> str:
    """Mixed scales, or equal bags that differ in their patient, group or label, if bags remain."""
    from bagbench.cohorts.quality import judge_bags
    from bagbench.cohorts.twins import find_twins

    (cohort,), cohorts, slides = old.wildcards, old.plan.cohorts, old.plan.slides
    assert cohorts
    assert slides
    known: dict[str, object]
    if old.rule == "list_slides":
        known = {s.id: (s.case_id, s.label, s.time) for s in cohorts.inventory(cohort).slides}
    else:
        members = slides.folds_of(cohort).members
        known = {m.slide_id: (m.case_id, m.group, m.label, m.time) for m in members}
    files = {s: Path(cohorts.folder(cohort), "bags", slide_file(s)) for s in known}
    if old.settings.hints["composed"] or not all(map(Path.exists, files.values())):
        return ""
    judged = judge_bags(files)
    if judged["reason"].str.contains("in its scale").any():
        return "the last release pooled patches of different scales"
    twins = find_twins(
        {slide: files[slide] for slide in judged.query("status == 'ok'")["slide_id"]}
    )
    if any(len({known[slide] for slide in same}) > 1 for same in twins):
        return "the last release took slides with equal features for different patients"
    return ""
