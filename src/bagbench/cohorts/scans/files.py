"""The scans under a folder, with their ids and what their headers say."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from bagbench.cohorts.files import IdMatcher, id_of, one_each, walk
from bagbench.cohorts.patients import patient_key
from bagbench.cohorts.tiles.listing import Listed, members
from bagbench.io.errors import InputError
from bagbench.io.sources import Opener, Source, opening, remembered, state_of
from bagbench.volumes.dicom import Frame, read_frames, stack
from bagbench.volumes.nifti import open_nifti
from bagbench.volumes.scan import LocaliserError, Scan
from bagbench.volumes.slices import NIFTI
from bagbench.wsi.faults import BadSlideError

READING = 2  # the version of what is remembered of headers and masks; raise it when that changes

MASK = re.compile(r"(?i)((^|[-_. ])(mask|seg|segmentation|label|gt)s?)+$")
_MASK_FOLDER = re.compile(r"(?i)(mask|seg|segmentation|label)s?(tr|ts)?")
_SEQUENCE = re.compile(r"(?i)(?:^|[-_. ])(t1w?(?:ce?|gd|n)?|t2[wf]?|flair|adc|dwi|hbv|pd)$")
_KIND = re.compile(rf"{_SEQUENCE.pattern}|[-_. ](ct|mri?|img|image)$")
_NUMBERED = re.compile(r"\d.*_(000\d)$")  # as nnU-Net names a case's sequences

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Found:
    parts: Parts  # its folders from the cohort's own on, and then its name
    files: Sequence[Sequence[Source]]  # for each of its sequences
    states: Sequence[str]  # likewise; each changes with its files
    slices: int = 0
    is_reversed: bool = False  # whether it is stored from head to foot
    patient: str = ""
    modality: str | None = None  # as DICOM states it
    fault: str = ""
    is_localiser: bool = False
    stack: Sequence[str] = ()  # digests of its DICOM series, and of its slices' places in that


def list_all(root: str, setting: str) -> list[Listed]:
    """Every file, where a zip counts as a folder. One that is damaged stays a file."""
    top, found = Path(root).expanduser(), list[Listed]()
    folder = top.resolve().name
    for file in walk(root, setting):
        name = PurePosixPath(folder, Path(file.path).relative_to(top))
        with suppress(InputError):
            if name.suffix.lower() == ".zip":
                found += members(file.path, name.with_suffix(""), ("",))
                continue
        found.append(Listed(name, file, str((file.path, state_of(file.path)))))
    return found


def is_nifti(file: Listed) -> bool:
    return file.name.name.lower().endswith(NIFTI)


def is_mask(file: Listed) -> bool:
    parts = parts_of(file.name)
    return is_nifti(file) and bool(
        MASK.search(parts[-1]) or any(map(_MASK_FOLDER.fullmatch, parts[1:-1]))
    )


def parts_of(name: PurePosixPath) -> Parts:
    stem = re.sub(r"(?i)\.(nii(\.gz)?|dcm|zip)$", "", name.name)
    return tuple(id_of(f"{part}.dcm") for part in (*name.parent.parts, stem))  # in one spelling


def without(parts: Parts, ending: re.Pattern[str]) -> Parts:
    return tuple(filter(None, [*parts[:-1], ending.sub("", parts[-1])]))


def find_scans(
    files: Sequence[Listed], sequences: Sequence[str] | None, plane: str, problems: list[str]
) -> tuple[dict[str, Found], Sequence[str]]:
    """The scans by their ids, and the sequences that each has.

    An id is the name of a file or of a series' folder, with as many folders as make all ids differ.
    """
    found, folders = list[Found](), defaultdict(list)
    with opening() as opener:
        for file in files:
            scan = Found(parts_of(file.name), [[file.source]], [file.checksum])
            if is_nifti(file):
                found.append(_nifti(scan, plane, opener))
            elif file.name.suffix.lower() == ".zip" and not file.source.member:
                fault = f"{file.name.name} cannot be read: it is no whole zip. Copy it again."
                found.append(replace(scan, fault=fault))
            else:
                folders[file.source.member and file.source.path, file.name.parent].append(file)
        for listed in folders.values():
            found += _series_in(sorted(listed, key=lambda file: file.name), plane, opener)
    found = list(_unless_divided(found))
    if sequences is None:
        sequences = _sequences_among(found, problems)
    if sequences:
        sequences = [name.zfill(4) if name.isdigit() else name for name in sequences]
        found = list(_joined(found, sequences, problems))
    ids, named = _ids([scan.parts for scan in found]), defaultdict(list)
    for name, scan in zip(ids, found, strict=True):
        named[name].append(scan.files[0][0])
    one_each(named, problems)
    return dict(sorted(zip(ids, found, strict=True), key=lambda pair: pair[0])), sequences


class ScanFinder:
    """The scans that a table's rows or masks mean: by id, path, folder or patient.

    Patients and series may both be numbered, so a number is read only in the way that fits most of
    all that is `written`. Localisers and other modalities count only where there is nothing else.
    """

    def __init__(
        self,
        scans: Mapping[str, Found],
        modality: str,
        written: Collection[str],
        of_patients: bool = False,
    ) -> None:
        self._scans, self._modality, self._match = scans, modality, IdMatcher(scans)
        self._owned = [defaultdict[str, list[str]](list) for _ in range(3)]
        for name, scan in scans.items():
            paths = [*endings(scan.parts), *endings(without(scan.parts, _KIND))]
            ways = paths, scan.parts[:-1], [scan.patient]
            for owned, keys in zip(self._owned, ways, strict=True):
                for key in dict.fromkeys(map(patient_key, filter(None, keys))):
                    owned[key].append(name)
        self._ways = sorted(
            range(len(self._owned))[:: -1 if of_patients else 1],
            key=lambda way: -sum(bool(self._find(one, way)) for one in written),
        )

    def __call__(self, written: str) -> list[str]:
        is_number = patient_key(_keys(written)[-1]).isdigit()
        found = (self._find(written, way) for way in self._ways[: 1 if is_number else None])
        return next(filter(None, found), [])

    def are_one_scan(self, names: Sequence[str]) -> bool:
        """Whether they differ in no more than their sequence."""
        return len({without(self._scans[name].parts, _SEQUENCE) for name in names}) == 1

    def _find(self, written: str, way: int) -> list[str]:
        keys = _keys(written)
        for key in [written, *keys] if way == 0 else ():
            if name := self._match(key.replace("/", "_")):
                return [name]
        for key in keys:
            own = self._owned[way].get(patient_key(key), [])
            own = [name for name in own if self._is_wanted(self._scans[name])] or own
            if len(own) == 1 or (own and key == keys[0]):  # part of a path must not fit many
                return list(own)
        return []

    def _is_wanted(self, scan: Found) -> bool:
        return not scan.is_localiser and scan.modality in (None, self._modality)


def _keys(written: str) -> list[str]:
    return endings(parts_of(PurePosixPath(written.replace("\\", "/"))))


def endings(parts: Parts) -> list[str]:
    """The ids that a path could give, the longest first."""
    return ["_".join(parts[start:]) for start in range(len(parts))]


def _facts(open_it: Callable[[], Scan], plane: str) -> dict[str, Any]:
    """The fields of `Found` that a scan's header decides."""
    try:
        turn = (scan := open_it()).turn(plane)
    except BadSlideError as error:
        return {"fault": str(error), "is_localiser": isinstance(error, LocaliserError)}
    (axis,) = (turn[:, 0] == 0).nonzero()[0]
    return {"slices": int(scan.shape[axis]), "is_reversed": bool(turn[axis, 1] < 0)}


def _nifti(scan: Found, plane: str, opener: Opener) -> Found:
    open_it = partial(open_nifti, scan.files[0][0], opener)
    return replace(scan, **remembered((READING, scan, plane), lambda: [_facts(open_it, plane)])[0])


def _series_in(files: Sequence[Listed], plane: str, opener: Opener) -> Iterator[Found]:
    """Of one folder. If it holds several series, each is named after its first file."""
    key = READING, plane, [(file.name.name, file.checksum) for file in files]
    series = remembered(key, lambda: _series_facts([file.source for file in files], plane, opener))
    for facts in series:
        own = [files[at] for at in facts.pop("files")]
        parts = parts_of(own[0].name)
        state = _digest([file.checksum for file in own])
        has_folder = len(series) == 1 and len(parts) > 1 and (len(own) > 1 or len(parts) > 2)
        sources = [[file.source for file in own]]
        yield Found(parts[:-1] if has_folder else parts, sources, [state], **facts)


def _series_facts(files: Sequence[Source], plane: str, opener: Opener) -> list[dict[str, Any]]:
    """A localiser beside a real series is left out. A damaged file could be of any series here."""
    series, damaged = defaultdict[tuple[str, str], list[Frame]](list), list[dict[str, Any]]()
    places = {file: at for at, file in enumerate(files)}
    for file in files:
        try:
            for frame in read_frames(file, opener):
                series[frame.series, frame.patient].append(frame)
        except BadSlideError as error:
            damaged.append({"files": [places[file]], "fault": str(error)})
    found = []
    for (uid, patient), frames in series.items():
        own = sorted({places[frame.file] for frame in frames})
        facts: dict[str, Any] = {"files": own, "patient": patient, "modality": frames[0].modality}
        placed = [frame.geometry for frame in frames if frame.geometry is not None]
        if patient and uid and placed:
            kind = uid, patient, frames[0].size, (placed[0][1:].round(2) + 0).tolist()
            facts["stack"] = _digest(kind), _digest(sorted(p[0].tolist() for p in placed))
        found.append(facts | _facts(partial(stack, frames, opener), plane))
    scanned = {facts["patient"] for facts in found if not facts.get("is_localiser")}
    found = [f for f in found if not (f.get("is_localiser") and f["patient"] in scanned)]
    if damaged and len(found) == 1:
        return [found[0] | {"fault": damaged[0]["fault"], "is_localiser": False}]
    return found + (damaged if found else damaged[:1])


def _unless_divided(scans: Sequence[Found]) -> Iterator[Found]:
    """Some exports fill each folder up to a count. Volumes in the same place are no such parts."""
    parts = defaultdict[str, set[str]](set)
    for series, places in (scan.stack for scan in scans if scan.stack):
        parts[series].add(places)
    fault = "it has a missing slice, as its series goes on in another folder. Join the folders."
    for scan in scans:
        yield replace(scan, fault=fault) if scan.stack and len(parts[scan.stack[0]]) > 1 else scan


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _sequences_among(scans: Sequence[Found], problems: list[str]) -> list[str]:
    """nnU-Net's are taken as they come. Of others, it asks."""
    numbers = [match[1] for scan in scans if (match := _NUMBERED.search(scan.parts[-1]))]
    names = sorted(set(numbers)) if len(numbers) == len(scans) and "0000" in numbers else []
    if not names:
        kinds = defaultdict(set)
        for scan in scans:
            if match := _SEQUENCE.search(scan.parts[-1]):
                kinds[without(scan.parts, _SEQUENCE)].add(match[1].lower())
        names = sorted({name for own in kinds.values() if len(own) > 1 for name in own})
    elif len(names) <= 3:
        return names
    if names:
        problems.append(
            f"the scans seem to come in the sequences {', '.join(names)}. Name up to three as the "
            f"encoder's channels, as in `sequences: [{', '.join(map(repr, names[:3]))}]`, or make "
            "each a scan of its own with `sequences: []`."
        )
    return []


def _joined(
    scans: Sequence[Found], sequences: Sequence[str], problems: list[str]
) -> Iterator[Found]:
    cases = defaultdict[Parts, dict[str, list[Found]]](lambda: defaultdict(list))
    for name in sequences:
        ending = re.compile(rf"(?i)(^|[-_. ]){re.escape(name)}$")
        if not (own := [scan for scan in scans if ending.search(scan.parts[-1])]):
            problems.append(f"`sequences`: no file or series ends in '{name}'. Correct it.")
        for scan in own:
            cases[without(scan.parts, ending)][name].append(scan)
    for parts, case in cases.items():
        one_each(
            {"_".join([*parts, k]): [s.files[0][0] for s in v] for k, v in case.items()}, problems
        )
        own = [same[0] for same in case.values()]
        lacking = [
            f"it lacks the sequence {name}. Add it." for name in sequences if name not in case
        ]
        yield replace(
            own[0],
            parts=parts,
            files=[scan.files[0] for scan in own],
            states=[scan.states[0] for scan in own],
            fault=next(filter(None, [*lacking, *(scan.fault for scan in own)]), ""),
        )


def _ids(paths: Sequence[Parts]) -> list[str]:
    """A name that all share, such as `DICOM` or `imaging`, tells none apart."""
    while len(paths) > 1 and len({p[-1] for p in paths}) == 1 and min(map(len, paths)) > 1:
        paths = [path[:-1] for path in paths]
    ids: list[str] = []
    for depth in range(1, max(map(len, paths), default=0) + 1):
        ids = ["_".join(path[-depth:]) for path in paths]
        if len(set(ids)) == len(set(paths)):
            break
    return ids
