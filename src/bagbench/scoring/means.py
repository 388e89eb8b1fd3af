"""Each bag's mean features, which are all that the linear floor sees."""

from pathlib import Path

import numpy as np
import pandas as pd

from bagbench.bags.store import read_bags
from bagbench.io.atomic import StrPath
from bagbench.io.formats import read_frame, write_frame
from bagbench.io.names import slide_file


def write_means(path: StrPath, roster: StrPath, folder: StrPath, key: str) -> None:
    """A bag has all the slides that share a value in the roster's column `key`."""
    rows = []
    for bag, slides in read_frame(roster, "fold")[0].groupby(key)["slide_id"]:
        features = (read_bags(Path(folder, slide_file(slide))).features for slide in slides)
        sums, sizes = zip(*((own.sum(0, dtype=float), len(own)) for own in features), strict=True)
        rows.append((bag, np.sum(sums, axis=0) / sum(sizes)))
    write_frame(path, pd.DataFrame(rows, columns=["bag", "mean"]), "fold")


def read_means(path: StrPath) -> pd.DataFrame:
    table = read_frame(path, "fold")[0]
    return pd.DataFrame(np.stack(table["mean"].tolist()), table["bag"])
