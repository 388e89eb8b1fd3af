"""A sample of a cohort's check pictures, on one sheet."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from bagbench.bags.frame import Frame
from bagbench.bags.store import read_bags
from bagbench.cohorts.quality import NO_FILE
from bagbench.io.atomic import StrPath
from bagbench.io.names import encode
from bagbench.report.scene import Scene
from bagbench.report.style import PAGE_WIDTH, drawing
from bagbench.studies.own_cohort.check import without_heading
from bagbench.wsi.thumbnail import read_thumbnail

_MOST, _COLUMNS = 12, 3


def draw_contact_sheet(
    outputs: Sequence[StrPath],
    slides: pd.DataFrame,
    folder: Path,
    named: bool,
    of_scans: bool = False,
) -> None:
    """Up to half of the pictures are of bad slides; the rest are spread evenly over the others.

    Unless they are `named`, only the CSV says which they are, and they go by size, not by id.
    """
    if not named:
        slides = slides.sort_values(["label_name", "patches"], kind="stable")
    bad = slides[(slides["status"] == "bad") & (slides["reason"] != NO_FILE)].head(_MOST // 2)
    good = slides[slides["status"] == "ok"]
    picks = np.linspace(0, len(good) - 1, min(len(good), _MOST - len(bad))).round().astype(int)
    shown = pd.concat([bad, good.iloc[picks]])
    numbers = shown[["slide_id", "label_name", "status", "patches"]]
    rows = math.ceil(len(shown) / _COLUMNS)
    with drawing(outputs, numbers, height=rows * PAGE_WIDTH / _COLUMNS) as figure:
        for index, slide in enumerate(shown.to_dict("records"), start=1):
            axes = figure.add_subplot(rows, _COLUMNS, index, xticks=[], yticks=[])
            name = encode(slide["slide_id"])
            if of_scans:
                from bagbench.studies.own_cohort.scan_pictures import bag_picture  # slow to import

                if slide["status"] == "ok":
                    axes.imshow(np.asarray(bag_picture(folder, slide["slide_id"])))
            elif (check := folder / "checks" / f"{name}.jpg").exists():
                with Image.open(check) as whole:
                    thumbnail = folder / "thumbnails" / check.name
                    picture = whole if named else without_heading(whole, read_thumbnail(thumbnail))
                    picture.thumbnail((600, 600))
                    axes.imshow(np.asarray(picture))
            else:  # a bag of tiles, whose picture is all its patches
                bag = read_bags(folder / "bags" / f"{name}.parquet", features=False)
                assert bag.positions is not None
                Scene.of(folder, slide, bag.positions, slide["step"], Frame()).draw(axes, None)
            state = "bad" if slide["status"] == "bad" else slide["label_name"] or "unlabelled"
            title = slide["slide_id"] if named else f"{'Scan' if of_scans else 'Slide'} {index}"
            axes.set_title(textwrap.fill(f"{title} ({state})", 32), fontsize=7)
            axes.set_anchor("N")
            axes.set_axis_off()
