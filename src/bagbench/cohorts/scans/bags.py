"""From encoded scans, write a cohort's bags and the labels of their slices."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import shapely

from bagbench.bags.store import read_bags, write_bags
from bagbench.cohorts.truth import write_patch_labels
from bagbench.io.atomic import StrPath
from bagbench.io.names import encode, slide_file
from bagbench.volumes.encode import cut
from bagbench.volumes.scan import runs_of
from bagbench.wsi.empty import write_bad_bag


def cut_scans(
    bags: StrPath,
    encoded: StrPath,
    slices: Mapping[str, int],
    faults: Mapping[str, str],
    region: int | None,
) -> None:
    """`slices` has the length of each scan in the folder `encoded`."""
    for name, fault in faults.items():
        write_bad_bag(Path(bags, slide_file(name)), fault)
    for name, count in slices.items():
        scan = read_bags(Path(encoded, slide_file(name)))
        if reason := scan.settings.get("reason"):
            for bag_id in runs_of(name, count, region):
                write_bad_bag(Path(bags, slide_file(bag_id)), reason)
        else:
            for bag in cut(scan, region):
                write_bags(Path(bags, slide_file(bag.ids[0])), bag)


def label_slices(
    labels: StrPath, outlines: StrPath, scans: Mapping[str, Sequence[int]], region: int | None
) -> None:
    """Write two folders. A positive slice's outline is its square on the line of slices."""
    for folder in (labels, outlines):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for scan, marks in scans.items():
        for name, run in runs_of(scan, len(marks), region).items():
            own = np.array(marks[run.start : run.stop], float)
            x = np.flatnonzero(own) + run.start
            write_patch_labels(
                Path(labels, slide_file(name)),
                Path(outlines, f"{encode(name)}.geojson"),
                own,
                shapely.union_all(shapely.box(x, 0, x + 1, 1)).simplify(0),
            )
