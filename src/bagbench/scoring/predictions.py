"""The one table of predictions: a row per bag, with `bag_id`, `label` and the task's answers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit

from bagbench.io.atomic import StrPath
from bagbench.io.formats import read_frame, write_frame
from bagbench.tasks import TWO_CLASSES, Task, task_of


def write_predictions(
    path: StrPath, bags: pd.DataFrame, outputs: ArrayLike, details: Mapping[str, Any], task: Task
) -> None:
    """`bags` has what is known of each bag, and `outputs` end in an axis of voters."""
    frame = _named(bags).assign(**task.answers(np.asarray(outputs, dtype=np.float64)))
    write_frame(path, frame, "predictions", {**details, "task": task.stored()})


def read_predictions(path: StrPath) -> tuple[pd.DataFrame, dict[str, Any]]:
    frame, details = read_frame(path, "predictions")
    if details["version"] == 1:  # each study kept only the answers that it used
        logits = frame["logit"] if "logit" in frame else logit(frame["probability"])
        frame = _named(frame).assign(**TWO_CLASSES.answers(logits.to_numpy(float)[:, None]))
    return frame, details


def task_in(path: StrPath) -> Task:
    return task_of(read_predictions(path)[1])


def _named(bags: pd.DataFrame) -> pd.DataFrame:
    """A slide is a bag, and one that is only predicted has no label."""
    return bags.assign(bag_id=bags.get("bag_id", bags.get("slide_id")), label=bags.get("label"))


def for_people(frame: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A patient's bag lists its slides in one cell."""
    shown = frame.drop(columns="bag_id").assign(**task.in_words(frame)).dropna(axis=1, how="all")
    return shown.assign(
        slide_id=[s if isinstance(s, str) else "; ".join(s) for s in shown["slide_id"]]
    )


def list_predictions(runs: Sequence[Mapping[str, Any]], files: Sequence[StrPath]) -> pd.DataFrame:
    """The stored answers of several runs as one table for people, each led by its run's keys."""
    frames = []
    for run, file in zip(runs, files, strict=True):
        frame, details = read_predictions(file)
        frame = for_people(frame, task_of(details))
        frames.append(frame.assign(**run)[[*run, *frame]])
    return pd.concat(frames, ignore_index=True)
