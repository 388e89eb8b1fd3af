"""The tables that sum up the cohorts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.digests import sha256


def cohort_summary(
    cohorts: Mapping[str, pd.DataFrame],
    label_files: Mapping[str, Sequence[StrPath]],
    left_out: Mapping[str, StrPath],
) -> pd.DataFrame:
    rows = []
    for name, slides in cohorts.items():
        good = slides[slides["status"] == "ok"]
        classes = Counter(good[good["label_name"] != ""].sort_values("label")["label_name"])
        rows.append(
            {
                "cohort": name,
                "slides": len(slides),
                "bad": len(slides) - len(good),
                "classes": ", ".join(f"{count} {label}" for label, count in classes.items())
                or "none",
                "unlabelled": int(good["label"].isna().sum()),
                "cases": good["case_id"].nunique(),
                "outlined": int((good["localisation"] == "outlined").sum()),
                "patches": int(good["patches"].sum()),
                "encoder": next(iter(good["encoder"]), "") or "not stated",
                "labels_sha256": " ".join(sha256(Path(file))[:12] for file in label_files[name]),
            }
        )
        if name in left_out:
            counts = read_csv(left_out[name])["reason"].value_counts().items()
            rows[-1]["tiles_left_out"] = ", ".join(f"{n} {why}" for why, n in counts) or "none"
    return pd.DataFrame(rows)


def slide_problems(cohorts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Every slide with a `reason`, the bad ones first and those that only lack a label last."""
    rows = [
        (name, slide.slide_id, slide.status, slide.reason)
        for name, slides in cohorts.items()
        for slide in slides[slides["reason"] != ""].itertuples()
    ]
    frame = pd.DataFrame(rows, columns=["cohort", "slide_id", "status", "reason"])
    order = frame.assign(is_plain=frame["reason"] == "unlabelled").sort_values(
        ["status", "is_plain"]
    )
    return frame.loc[order.index]
