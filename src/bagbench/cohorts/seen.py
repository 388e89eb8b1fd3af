"""Which new slides a model has seen: the same features, or the same patient."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bagbench.cohorts.familiar import familiar_region
from bagbench.cohorts.moments import moments_of
from bagbench.cohorts.patients import barcode_of, patient_key
from bagbench.cohorts.stems import stems_of
from bagbench.cohorts.twins import Array, features_in, find_twins, in_half_precision
from bagbench.io.atomic import StrPath
from bagbench.io.formats import write_frame

_FEWEST_VALUES = 12  # with fewer, two bags may agree by chance, and a digest could be reversed


def digests_of(features: Array) -> list[str]:
    """Digests that ignore the order of the rows. Each kind of half precision leaves one intact."""
    if len(np.unique(features[:1000])) < _FEWEST_VALUES:
        return []
    return [
        hashlib.sha256(b"".join(sorted(map(np.ndarray.tobytes, rows)))).hexdigest()[:16]
        for rows in in_half_precision(features)
        if np.isfinite(rows).all()
    ]


def describe_bags(files: Mapping[str, StrPath]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Each bag's digests, size and mean features, and the moments of all together."""
    rows = []

    def bags() -> Iterator[Array]:
        for slide, file in files.items():
            digests = " ".join(digests_of(features := features_in(file)))
            rows.append((slide, digests, len(features), features.mean(axis=0, dtype=float)))
            yield features

    details = {"moments": moments_of(bags())}
    return pd.DataFrame(rows, columns=["slide_id", "digests", "size", "mean"]), details


def write_description(path: StrPath, files: Mapping[str, StrPath]) -> None:
    slides, details = describe_bags(files)
    write_frame(path, slides, "fold", details)


def bag_means(slides: pd.DataFrame, key: str) -> pd.DataFrame:
    """The mean features of each bag that `key` names, from its described slides."""
    bags = dict(iter(slides.groupby(key)))
    means = [np.average(list(own["mean"]), axis=0, weights=own["size"]) for own in bags.values()]
    return pd.DataFrame(means, list(bags))


def training_details(
    described: tuple[pd.DataFrame, dict[str, Any]], used: pd.DataFrame, unit: str
) -> dict[str, Any]:
    """What weights store about the slides that they `used`. It names no slide or patient."""
    slides = used.filter(["slide_id", "case_id", "group"]).merge(described[0])
    key = "slide_id" if unit == "slide" else "case_id"
    groups = slides.get("group", slides["case_id"]).groupby(slides[key]).first()
    return {
        "moments": described[1]["moments"],
        "familiar": familiar_region(bag_means(slides, key).to_numpy(), np.array(groups)),
        "digests": sorted(set(" ".join(slides["digests"]).split())),
    }


def seen_slides(
    new: pd.DataFrame,
    trained: pd.DataFrame,
    digests: Collection[str],
    read_new: Callable[[StrPath], Array],
) -> "pd.Series[bool]":
    """For each new slide, whether it or another of its patient's trained or validated a model.

    Both tables have `slide_id`, `case_id` and `file`. Training bags that are no longer on disk are
    known by their `digests` alone.
    """
    files, known = set(new["file"]), set(trained["file"])
    twins = find_twins(
        {str(file): file for file in files | known if file.exists()},
        lambda file: read_new(file) if file in files else features_in(file),
    )
    for same in ({Path(file) for file in same} for same in twins):
        known |= same if same & known else set()
    if digests := set(digests):
        known |= {file for file in files - known if digests & {*digests_of(read_new(file))}}
    equal = new["file"].isin(known)

    # Two cohorts that give one id to different slides each count for themselves.
    counts_alike = not (new["slide_id"].isin(trained["slide_id"]) & ~equal).any()
    overlap = bool(equal.any())  # if not, patients 1, 2, 3 may be anyone's
    patients = set().union(*_patients(trained, counts_alike, overlap, guess=False))
    theirs = _patients(new, counts_alike, overlap, guess=True)
    seen = equal | np.array([bool(own & patients) for own in theirs])
    return new["case_id"].isin(new.loc[seen, "case_id"])


def _patients(
    slides: pd.DataFrame, by_name: bool, by_number: bool, guess: bool
) -> Iterator[set[str]]:
    """What each slide's patient is known by. Barcodes and record numbers hold in any cohort.

    Where no patients are named, a `guess` is that any stem of a slide's id could be its patient.
    """
    are_named = any(slides["case_id"] != slides["slide_id"])
    for slide, case in zip(slides["slide_id"], slides["case_id"], strict=True):
        cases = [case] if are_named else [stem for stem, _ in stems_of(slide) if guess]
        sure = (
            name
            for name in cases
            if re.search(r"[1-9]\d{5}", name) or (by_name and (by_number or not name.isdecimal()))
        )
        names = barcode_of(slide), barcode_of(f"{case}-"), *sure
        yield {patient_key(name) for name in names if name}
