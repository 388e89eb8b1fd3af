"""How far each model falls short of the one that is told the patches' labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv

METRICS = ("auroc", "patch_auroc", "patch_auroc_within")


def gaps(differences: StrPath) -> pd.DataFrame:
    """The ceiling minus each model, with the paired interval."""
    rows = read_csv(differences).query("model == 'supervised' and metric in @METRICS")
    return rows.drop(columns="model").rename(columns={"other": "model", "difference": "gap"})


def swept(points: Sequence[Mapping[str, Any]], differences: Sequence[StrPath]) -> pd.DataFrame:
    """The gaps of several cohorts, each led by its number of bags and its lesions' sides."""
    frames = [
        pd.DataFrame([point]).merge(gaps(file), how="cross")
        for point, file in zip(points, differences, strict=True)
    ]
    frame = pd.concat(frames).sort_values(["lesion_from", "lesion_to", "bags"], kind="stable")
    sides = frame.pop("lesion_from"), frame.pop("lesion_to")
    names = [
        f"{a} × {a}" if a == b else f"{a} × {a} to {b} × {b}" for a, b in zip(*sides, strict=True)
    ]
    frame.insert(2, "lesion", names)
    return frame.reset_index(drop=True)
