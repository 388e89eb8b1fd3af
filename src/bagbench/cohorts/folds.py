"""Folds on disk. A fold's file has its bags' digests, so a fit need depend on no other."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bagbench.bags.store import read_header
from bagbench.cohorts.quality import judge_bags, patch_microns, usable_slides
from bagbench.cohorts.splits import PARTS, Fold, Member, Recipe, shared_groups
from bagbench.cohorts.twins import as_one_patient, checked_twins
from bagbench.io.atomic import StrPath
from bagbench.io.digests import sha256
from bagbench.io.errors import InputError, some
from bagbench.io.formats import read_frame, write_frame
from bagbench.tasks import task_of


def write_roster(
    path: StrPath,
    members: Sequence[Member],
    bags: Mapping[str, StrPath],
    skip_bad_slides: bool,
    composed: bool = False,
) -> None:
    """List the slides that can be trained on, each with the digest of its bag.

    This reads no outline, so that correcting one trains nothing again. Bags with equal features
    become one patient, unless they were `composed` from a pool of patches.
    """
    judged = pd.DataFrame(members).merge(judge_bags(bags))
    cohort = f"the cohort '{Path(path).parents[1].name}'"
    slides = usable_slides(judged, skip_bad_slides, cohort)
    if not composed:
        slides = as_one_patient(slides, checked_twins(slides, bags, cohort))
    known = [field for field in Member._fields if field != "time" or slides[field].notna().any()]
    roster = slides[known].assign(
        sha256=[sha256(Path(bags[slide])) for slide in slides["slide_id"]]
    )
    write_frame(path, roster, "fold", {"features": describe_features(slides, bags)})


def describe_features(slides: pd.DataFrame, bags: Mapping[str, StrPath]) -> dict[str, Any]:
    """What made the features of a cohort's sound slides, and a patch's side if it is known.

    If the first slide's bag is among `bags`, features from a table have `names` too, and runs of
    slices their `region`.
    """
    first = bags.get(slides["slide_id"].iloc[0])
    made = read_header(first).settings if first else {}
    more = {"names": made.get("features"), "region": made.get("region") if "scan" in made else None}
    sides = {"pixels": slides["step"], "microns": slides["step"] * slides["mpp"]}
    headers = (read_header(bags[slide]) for slide in slides["slide_id"] if slide in bags)
    sides["side"] = pd.Series(map(patch_microns, headers), dtype=float)  # and not their step
    return {
        "encoder": str(slides["encoder"].iloc[0]),
        "width": int(slides["width"].iloc[0]),
        **{unit: float(side.dropna().median()) for unit, side in sides.items() if side.any()},
        **{key: value for key, value in more.items() if value},
    }


def fold_of(slides: pd.DataFrame, recipe: Recipe) -> Fold:
    """Split the slides. A given split is checked again, as planning cannot see duplicate bags."""
    known = [field for field in Member._fields if field in slides]
    members = [Member(*row) for row in slides[known].to_numpy()]
    given = recipe.listed(members)
    if given and recipe.settings.overlap == "refuse" and (shared := shared_groups(given)):
        sets = slides[slides["group"].isin(shared)].groupby("group")["slide_id"].agg(" and ".join)
        raise InputError(
            f"fold {recipe.index} of the cohort '{recipe.cohort}' divides slides that equal "
            f"features make one patient's, which flatters the scores: {some(list(sets))}. Remove "
            "the copies, or set `slides.split.overlap` to `drop`, which keeps them in the later "
            "part only, or to `keep`, which flags them in every table."
        )
    try:
        return recipe.fold(members)
    except InputError as error:  # planning found enough, so these are the causes
        raise InputError(
            f"{error} Bad slides do not count, and slides with equal features make one patient "
            "and one group, so you may also mend those or remove the copies."
        ) from None


def write_fold(
    path: StrPath, roster: StrPath, recipe: Recipe, unit: str = "slide", size: int | None = None
) -> None:
    """With a `size`, the fold trains on only so many of its patients."""
    slides, details = read_frame(roster, "fold")
    fold = fold_of(slides, recipe)
    fold["train"] = recipe.subset(fold["train"], size) if size else fold["train"]
    parts = pd.DataFrame(
        [(member.slide_id, part) for part in PARTS for member in fold[part]],
        columns=["slide_id", "part"],
    )
    frame = parts.merge(slides.drop(columns="official"))
    frame["shared"] = frame["group"].isin(shared_groups(fold))
    facts = {"features": details["features"], "task": recipe.task.stored(), "unit": unit}
    write_frame(
        path, frame, "fold", {"fold": recipe.index, "roster": sha256(Path(roster)), **facts}
    )


def list_folds(paths: Sequence[StrPath]) -> pd.DataFrame:
    """All folds as one table for people. `shared` flags a group that lies in two parts."""
    folds = [read_frame(path, "fold") for path in paths]
    frame = pd.concat([slides.assign(fold=details["fold"]) for slides, details in folds])
    label = task_of(folds[0][1]).columns
    return frame[["fold", "part", "slide_id", "case_id", "group", *label, "shared"]]
