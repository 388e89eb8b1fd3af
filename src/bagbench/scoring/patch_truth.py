"""What is true of each patch of a cohort, gathered once for all models and folds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from bagbench.bags.frame import Frame
from bagbench.bags.store import read_bags
from bagbench.cohorts.listing import read_slides
from bagbench.cohorts.quality import usable_slides
from bagbench.cohorts.truth import read_patch_labels, read_tumour
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.formats import read_frame, write_frame
from bagbench.io.names import slide_file
from bagbench.scoring.lesions import lesions_at


@dataclass(frozen=True)
class SlideTruth:
    labels: NDArray[np.int8]  # (T,)
    lesions: NDArray[np.int32]  # (T,) as `lesions_at` gives them for the patches' centres
    count: int | None  # of lesions to find; None without outlines, positions or a scale


def write_truth(path: StrPath, slide_table: StrPath, folder: Path, skip_bad_slides: bool) -> None:
    """Store the slides whose tumour is fully known. Patches far from any tumour get no row.

    `folder` is that of the cohort whose bags they are.
    """
    slides = usable_slides(read_slides(slide_table), skip_bad_slides, slide_table)
    known = slides[slides["localisation"].isin(["outlined", "clean"])]
    frames, counts = [], {}
    for slide in known.to_dict("records"):
        truth = _truth_of(slide, folder)
        counts[slide["slide_id"]] = [len(truth.labels), truth.count]
        rows = np.flatnonzero(truth.labels | truth.lesions)
        columns = {"row": rows, "label": truth.labels[rows], "lesion": truth.lesions[rows]}
        frames.append(pd.DataFrame({"slide_id": slide["slide_id"], **columns}))
    empty = pd.DataFrame(columns=["slide_id", "row", "label", "lesion"])
    write_frame(path, pd.concat(frames or [empty]), "patch truth", {"slides": counts})


def _truth_of(slide: dict[Any, Any], folder: Path) -> SlideTruth:
    name, nothing = slide["slide_id"], np.zeros(slide["patches"], dtype=np.int32)
    if slide["localisation"] == "clean":
        return SlideTruth(nothing.astype(np.int8), nothing, 0)
    labels = read_patch_labels(folder, name)["label"].to_numpy(np.int8)
    bag = read_bags(folder / "bags" / slide_file(name), features=False)
    tumour = read_tumour(folder, name)
    if tumour is None or bag.positions is None or bag.step is None or pd.isna(slide["mpp"]):
        return SlideTruth(labels, nothing, None)
    frame = Frame.of(bag.settings)
    centres, area = (
        frame.cells(bag.positions, bag.step) + bag.step / 2,
        shapely.transform(tumour, frame.squared),
    )
    try:
        return SlideTruth(labels, *lesions_at(centres, area, slide["mpp"]))
    except InputError as error:
        raise InputError(f"slide '{name}': {error}") from None


def read_truth(path: StrPath) -> dict[str, SlideTruth]:
    frame, details = read_frame(path, "patch truth")
    truths = {
        slide: SlideTruth(np.zeros(size, np.int8), np.zeros(size, np.int32), count)
        for slide, (size, count) in details["slides"].items()
    }
    for slide, rows in frame.groupby("slide_id"):
        truths[str(slide)].labels[rows["row"]] = rows["label"]
        truths[str(slide)].lesions[rows["row"]] = rows["lesion"]
    return truths
