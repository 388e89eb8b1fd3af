"""Chooses a model on validation data, and only then shows it the test set."""

from collections.abc import Sequence

import torch

from bagbench.atomic import StrPath
from bagbench.bags.batch import LoadedBags, in_order
from bagbench.bags.store import read_bags
from bagbench.evaluation.predictions import write_predictions
from bagbench.training.history import VAL_AUROC, choose, read_histories
from bagbench.training.predict import bag_logits
from bagbench.training.weights import Weights, read_weights, write_weights

_AXES = ("lr", "penalty")


def select(histories: Sequence[StrPath], weights: Sequence[StrPath], chosen: StrPath) -> None:
    """Save the best cell of the fits, with the facts of the choice as its details."""
    history = read_histories(histories)
    axes = [axis for axis in _AXES if axis in history]
    row = choose(history, VAL_AUROC, axes)
    details = {key: row[key] for key in [*axes, "epoch", "val_auroc"]}
    details["diverged_cells"] = int(history["diverged"].sum())
    fit, cell = read_weights(weights[row["fit"]]), row["cell"]
    write_weights(chosen, Weights(fit.spec, fit.width, {cell: fit.states[cell]}, details))


def predict(chosen: StrPath, test: StrPath, predictions: StrPath, device: torch.device) -> None:
    weights, bags = read_weights(chosen), read_bags(test)
    logits = bag_logits(weights.model().to(device), in_order(LoadedBags.of(bags, device)))
    write_predictions(predictions, bags, logits[0], {"choice": weights.details})
