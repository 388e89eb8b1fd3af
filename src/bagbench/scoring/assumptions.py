"""Scores on the tests of the MIL assumption."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch

from bagbench.bags.store import labels_of, read_bags
from bagbench.io.atomic import StrPath
from bagbench.io.names import OPTION
from bagbench.metrics import auroc
from bagbench.scoring.inference import infer_bags
from bagbench.scoring.predictions import read_predictions, write_predictions
from bagbench.scoring.selection import Candidates
from bagbench.tasks import TWO_CLASSES
from bagbench.training.history import VAL_AUROC
from bagbench.training.weights import write_weights

_CHOICE = ["lr", "penalty", "epoch", "val_auroc", "train_auroc"]


def select(
    cells: Candidates,
    train: StrPath,
    test: StrPath,
    outputs: Mapping[str, StrPath],
    device: torch.device,
) -> None:
    """Store the chosen `weights`, and their `predictions` for the test bags.

    The training AUROC is measured anew, since the history's is of weights that were still moving.
    """
    chosen, choice = cells.best(VAL_AUROC)
    model, seen, unseen = chosen.model(), read_bags(train), read_bags(test)
    choice["train_auroc"] = float(auroc(labels_of(seen), infer_bags(model, seen, device)[0]))
    write_weights(outputs["weights"], replace(chosen, details=choice))
    known = pd.DataFrame({"bag_id": unseen.ids, "label": labels_of(unseen)})
    logits, _ = infer_bags(model, unseen, device)
    write_predictions(
        outputs["predictions"], known, logits[:, None], {"choice": choice}, TWO_CLASSES
    )


def score(runs: Sequence[Mapping[str, Any]], predictions: Sequence[StrPath]) -> pd.DataFrame:
    """`aurocs.csv`, from each run's predictions."""
    rows = []
    for run, path in zip(runs, predictions, strict=True):
        frame, details = read_predictions(path)
        options = [key for key in details["choice"] if key.startswith(OPTION)]
        choice = {key: details["choice"].get(key) for key in (*_CHOICE, *options)}
        rows.append({**run, **choice, "test_auroc": float(auroc(frame["label"], frame["logit"]))})
    return pd.DataFrame(rows)
