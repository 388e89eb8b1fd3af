"""The cohort in a folder of feature files, or in one table of instances."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bagbench.cohorts.files import IdMatcher, suffix_of
from bagbench.cohorts.imported.arrays import Imported, read_features, read_npy, states_positions
from bagbench.cohorts.imported.layouts import companion, find_features, is_instance_table
from bagbench.cohorts.imported.table import InstanceTable
from bagbench.cohorts.inventory import Inventory, Slide, Source
from bagbench.cohorts.labels import Entry, Labels, match_entries, read_labels
from bagbench.cohorts.own import own_inventory
from bagbench.cohorts.sheet import file_of
from bagbench.config.cohorts import FeaturesCohort
from bagbench.io.atomic import atomic_path
from bagbench.io.digests import MEMORY
from bagbench.io.errors import some
from bagbench.wsi.faults import BadSlideError


def features_inventory(cohort: FeaturesCohort, labels: Labels, problems: list[str]) -> Inventory:
    """`labels` are those of the cohort's label tables; without any, the files' own labels count."""
    if is_instance_table(path := str(cohort.path)):
        found = _of_table(cohort, path, labels, problems)
    else:
        files = find_features(path)
        tables = {file_of(table).resolve() for table in cohort.label_tables}
        names = {table.name for table in tables}
        files = {
            slide: own
            for slide, own in files.items()
            if (file := Path(own[0].path)).name not in names or file.resolve() not in tables
        }
        labels = labels if cohort.labels else _files_labels(files, problems)
        found = own_inventory(cohort, files, labels, problems, cohort.annotations)
        found = replace(
            found,
            slides=tuple(map(_with_patch_labels, found.slides)),
            has_positions=_have_positions([sources[0] for sources in files.values()]),
        )
    if cohort.annotations and not found.has_positions:
        problems.append(
            f"{path}: these features have no positions, so outlines cannot label them. Give files "
            "with `coords`, or remove `annotations`."
        )
    return found


def readers_of(cohort: FeaturesCohort, found: Inventory) -> dict[str, Callable[[], Imported]]:
    """For each slide, what reads its features."""
    if is_instance_table(str(cohort.path)):
        bags = instance_table(cohort).bags()
        return {slide.id: partial(bags.pop, slide.id) for slide in found.slides}
    files = {slide.id: str(slide.file) for slide in found.slides}
    return {s: partial(read_features, file, companion(file, "coords")) for s, file in files.items()}


def instance_table(cohort: FeaturesCohort) -> InstanceTable:
    """If the cohort has `labels`, the columns of ids, labels and the scale are named for those."""
    columns, features = cohort.columns, not cohort.bags_of
    if cohort.group_by not in ("case_id", "slide_id"):
        columns = columns.model_copy(update={"subgroups": [*columns.subgroups, cohort.group_by]})
    if cohort.labels:
        chosen = columns.model_copy(update=dict.fromkeys(columns.named) | {"time": []})
        outside = read_labels(cohort.label_tables, [], columns.named, cohort.kind.roles)
        return InstanceTable(str(cohort.path), chosen, features=features, outside=outside)
    return InstanceTable(str(cohort.path), columns, cohort.kind.roles, features)


def _of_table(cohort: FeaturesCohort, path: str, labels: Labels, problems: list[str]) -> Inventory:
    table = instance_table(cohort)
    own, facts = table.labels, table.facts
    if cohort.scans and not facts.of_scans and not cohort.bags_of:
        problems.append(
            f"{path}: no column says where a slice lies, and the order of the rows does not count. "
            "Name one as `columns.position`, or remove `scans: true`."
        )
    known = ((bag, m) for bag, m in facts.instance_labels.items() if 1 in m or sum(m) == 0)
    implied = {bag: int(1 in marks) for bag, marks in known}
    if cohort.labels:  # patients and scales that only the instances name still count
        unlabelled = (replace(entry, label="") for entry in own.entries)
        cases = match_entries(unlabelled, [entry.id for entry in own.entries], path, problems)
        match, nobody = IdMatcher(cases), Entry(0, "", "")
        pairs = ((e, cases.get(match(e.id) or "", nobody)) for e in labels.entries)
        entries = [
            replace(e, case_id=e.case_id or theirs.case_id, mpp=e.mpp or theirs.mpp)
            for e, theirs in pairs
        ]
        said = [*own.interpretation, *labels.interpretation]
        own = replace(labels, entries=entries, interpretation=said)
    elif implied and cohort.kind.has_classes and not any(entry.label for entry in own.entries):
        entries = [replace(entry, label=str(implied.get(entry.id, ""))) for entry in own.entries]
        said = [*own.interpretation, "A bag is positive if one of its instances is."]
        own = replace(own, entries=entries, interpretation=said)
    elif len({(e.id, e.label) for e in own.entries}) > len({e.id for e in own.entries}) + 2:
        problems.append(f"{path}: if its labels are the instances', set `columns.instance_label`.")
    stems = {Path(file).stem: file for file in table.files}  # a packed scan is named after its file
    named = (entry.id for entry in table.labels.entries)
    files = {b: [Source(stems.get(b.rpartition("_")[0], min(table.files)))] for b in named}
    found = own_inventory(cohort, files, own, problems, cohort.annotations)
    parts = {"train": "train", "val": "val" if "test" in table.files.values() else "test"}
    is_split = "train" in table.files.values() and len(table.files) > 1

    def completed(slide: Slide) -> Slide:
        marks = np.array(facts.instance_labels.get(slide.id, [np.nan]))
        notes, unknown = [slide.note, facts.remarks.get(slide.id)], np.isnan(marks)
        if unknown.any() and not unknown.all():
            notes.append(f"its instance labels go unused, as it lacks {unknown.sum()} of them")
        return replace(
            slide,
            note="; ".join(filter(None, notes)),
            outline=slide.outline or (None if unknown.any() else _as_file(marks.astype(np.int8))),
            part=parts.get(table.files[str(slide.file)], "test") if is_split else slide.part,
            columns={n: held.get(slide.id, "") for n, held in facts.columns.items()}
            | {**slide.columns},
        )

    return replace(
        found,
        slides=tuple(map(completed, found.slides)),
        has_positions=facts.has_positions,
        has_order=facts.has_positions,
        of_scans=facts.of_scans,
        is_split=is_split,
        label_files=(*found.label_files, *table.files),
        warnings=(*found.warnings, *facts.warnings, *_contradictions(found, implied, path)),
        features=tuple(facts.features),
        digest=facts.digest,
    )


def _as_file(marks: NDArray[np.int8]) -> Source:
    """As torchmil keeps patch labels. Correcting one then concerns its own bag's job alone."""
    file = MEMORY.absolute() / f"{hashlib.sha256(marks.tobytes()).hexdigest()[:24]}.npy"
    if not file.exists():
        with atomic_path(file) as partial, Path(partial).open("wb") as opened:
            np.save(opened, marks)
    return Source(str(file))


def _contradictions(found: Inventory, implied: Mapping[str, int], path: str) -> Iterator[str]:
    """Which class is positive is not settled yet, so the bags that are in the minority count."""
    known = [s for s in found.labelled if s.id in implied and found.task.has_negatives]
    sides = ([s.id for s in known if (s.label == implied[s.id]) == same] for same in (False, True))
    if odd := min(sides, key=len):
        yield (
            f"{path}: the labels of {len(odd)} bags contradict those of their instances: "
            f"{some(odd)}. Each bag keeps its own label. Correct whichever is wrong."
        )


def _files_labels(files: Mapping[str, list[Source]], problems: list[str]) -> Labels:
    """torchmil has a file for each label, and DSMIL a folder for each class, such as `0-normal`."""
    folders = {slide: Path(own[0].path).parent.name for slide, own in files.items()}
    is_dsmil = all(suffix_of(own[0]) == ".csv" for own in files.values())
    if (
        is_dsmil
        and len(set(folders.values())) > 1
        and all(re.match(r"\d+-", f) for f in folders.values())
    ):
        entries = [Entry(1, slide, folder) for slide, folder in folders.items()]
        return Labels(entries, interpretation=["Each slide's label is the name of its folder."])
    entries = []
    for slide, sources in files.items():
        if file := companion(sources[0].path, "labels"):
            try:
                entries.append(Entry(1, slide, str(np.asarray(read_npy(file)).item())))
            except (BadSlideError, ValueError):
                problems.append(f"{file}: it should hold one label. Write it again.")
    return Labels(entries)


def _with_patch_labels(slide: Slide) -> Slide:
    file = companion(str(slide.file), "patch_labels")
    return slide if slide.outline or not file else replace(slide, outline=Source(file))


def _have_positions(files: Sequence[Source]) -> bool:
    """Of files that hold their own positions, only the first is opened: there may be thousands."""
    bare = [file for file in files if suffix_of(file) in (".npy", ".pt")]
    if not all(companion(file.path, "coords") for file in bare):
        return False
    others = (file.path for file in files if suffix_of(file) != ".pt")
    stated = (states_positions(path, companion(path, "coords")) for path in others)
    return next((answer for answer in stated if answer is not None), True)
