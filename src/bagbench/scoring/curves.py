"""How a model's scores grow: with the epochs of a fit, and with the patients that it trains on."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.training.history import VAL_LOSS, choose, read_histories

if TYPE_CHECKING:
    import torch

_RUN = ["model", "fold", "seed"]


def list_training(runs: Sequence[Mapping[str, Any]], histories: Sequence[StrPath]) -> pd.DataFrame:
    """Every epoch of each run's chosen cell. A run has its `axes`, and its number of `cells`."""
    frames, start = list[pd.DataFrame](), 0
    for run in runs:
        history = read_histories(histories[start : (start := start + run["cells"])])
        chosen = history[history["cell"] == choose(history, VAL_LOSS, run["axes"])["cell"]]
        measures = chosen.filter(regex="^(epoch|best|train_|val_)")
        frames.append(measures.assign(**{key: run[key] for key in _RUN})[[*_RUN, *measures]])
    return pd.concat(frames, ignore_index=True)


def score_sizes(
    model: str,
    runs: Sequence[Mapping[str, Any]],
    files: Mapping[str, Sequence[StrPath]],
    folder: StrPath,
    device: "torch.device",
) -> pd.DataFrame:
    """The test scores of runs on a `size` of their fold. `files` has folds and fits."""
    from bagbench.scoring.inference import infer_slides  # the other jobs do without torch
    from bagbench.scoring.selection import Candidates
    from bagbench.training.fold_bags import SlideBags

    rows, start = [], 0
    for run, fold in zip(runs, files["folds"], strict=True):
        own = slice(start, start := start + run["cells"])
        cells = Candidates(model, run["axes"], files["histories"][own], files["weights"][own])
        test = SlideBags.of_fold(fold, folder).part("test")
        outputs = infer_slides([cells.best(VAL_LOSS)[0]], test, device)[0][..., 0]
        labels = test.task.labels(test.table)
        scores = {name: float(m.function(labels, outputs)) for name, m in test.task.metrics.items()}
        rows.append({key: run[key] for key in ("model", "size", "fold", "seed")} | scores)
    return pd.DataFrame(rows)


def learning_curve(
    smaller: Sequence[StrPath], scores: StrPath, splits: StrPath, metrics: Sequence[str]
) -> pd.DataFrame:
    """`learning_curve.csv`. Its last point is the fit on all of a fold's training patients."""
    training = read_csv(splits, ["case_id"]).query("part == 'train'")
    whole, columns = read_csv(scores), ["model", "size", "fold", "seed", *metrics]
    whole["size"] = whole["fold"].map(training.groupby("fold")["case_id"].nunique())
    curve = pd.concat([*map(read_csv, smaller), whole])[columns]
    order = {model: index for index, model in enumerate(whole["model"].unique())}
    curve = curve.sort_values(["size", "fold", "seed"])
    return curve.sort_values("model", key=lambda models: models.map(order), kind="stable")
