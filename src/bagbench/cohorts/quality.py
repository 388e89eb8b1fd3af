"""Quality control: which bags can be trained on, judged from the bag files alone."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bagbench.bags.store import read_header
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError

NO_FILE = "it has no file, and `skip_missing_slides` is set"

_COLUMNS = {
    "slide_id": "str",
    "patches": "int64",
    "status": "str",
    "reason": "str",
    "mpp": "float64",
    "step": "float64",
    "width": "Int64",
    "encoder": "str",
}
_ALIKE = {
    "width": "number of features",
    "encoder": "encoder and scale",
    "positions": "positions",
    "columns": "columns",
}


def judge_bags(bags: Mapping[str, StrPath]) -> pd.DataFrame:
    """A row for each slide's bag file. One that is unlike most of the others is bad too."""
    rows = [{"slide_id": slide, **_facts(path)} for slide, path in bags.items()]
    for column, what in _ALIKE.items():
        good = [row for row in rows if row["status"] == "ok"]
        for usual, _ in Counter(row[column] for row in good).most_common(1):
            for row in (row for row in good if row[column] != usual):
                row["status"] = "bad"
                row["reason"] = (
                    f"it differs from most slides in its {what}: {row[column] or 'not stated'} "
                    f"against {usual or 'not stated'}. Encode all of a cohort in the same way."
                )
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def usable_slides(
    slides: pd.DataFrame, skip_bad: bool, path: StrPath, labelled: bool = True
) -> pd.DataFrame:
    """The good rows of a table like `slides.csv`. Bad ones are refused, unless skipped."""
    wanted = slides[slides["label"].notna()] if labelled else slides
    bad = wanted[(wanted["status"] != "ok") & (wanted["reason"] != NO_FILE)]
    if len(bad) and not skip_bad:
        title = (
            f"{path}: bad slides, {len(bad)} of {len(wanted)}. Put them right, or set "
            "`slides.skip_bad_slides: true` to go on without them."
        )
        raise InputError("\n  ".join([title, *(bad["slide_id"] + ": " + bad["reason"])]))
    return wanted[wanted["status"] == "ok"].reset_index(drop=True)


def _facts(path: StrPath) -> dict[str, Any]:
    header = read_header(path)
    if reason := header.settings.get("reason"):
        return {"patches": 0, "status": "bad", "reason": reason, "encoder": ""}
    return {
        "patches": header.instances,
        "status": "ok",
        "reason": "; ".join(header.settings.get("remarks", ())),
        "mpp": header.settings.get("mpp"),
        "step": header.step,
        "width": header.width,
        "positions": "none" if header.step is None else "given",
        "columns": header.settings.get("features") and ", ".join(header.settings["features"]),
        "encoder": ", ".join(filter(None, map(header.settings.get, ("encoder", "scale")))),
    }
