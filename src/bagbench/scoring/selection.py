"""Chooses a model on validation data, and only then shows it the test bags."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bagbench.bags.store import read_bags
from bagbench.cohorts.seen import training_details
from bagbench.io.atomic import StrPath
from bagbench.io.formats import read_frame
from bagbench.io.names import number
from bagbench.scoring.inference import infer_bags, infer_slides
from bagbench.scoring.maps import SCORE, SlideMaps, write_maps
from bagbench.scoring.posterior_match import write_answers
from bagbench.scoring.predictions import write_predictions
from bagbench.training.fold_bags import SlideBags
from bagbench.training.history import VAL_AUROC, VAL_LOSS, Criterion, choose, read_histories
from bagbench.training.weights import Weights, read_weights, write_weights


class Candidates:
    """The grid cells of one model on one data set, from all the jobs that fitted them."""

    def __init__(
        self, model: str, axes: Sequence[str], histories: Sequence[StrPath], fits: Sequence[StrPath]
    ) -> None:
        self._model, self._axes, self._fits = model, axes, fits
        self.history = read_histories(histories)

    def best(self, criterion: Criterion, **held: float) -> tuple[Weights, dict[str, Any]]:
        """The best cell of those that have the values `held`, and the facts of the choice."""
        among = self.history[(self.history[list(held)] == list(held.values())).all(axis=1)]
        row = choose(among, criterion, self._axes)
        fit = read_weights(self._fits[row["fit"]], [self._model])
        choice = {key: row[key] for key in [*self._axes, "epoch", *among.filter(regex="^val_")]}
        if finding := fit.details.get("finding"):
            choice["finding"] = finding
        return replace(fit, states={row["cell"]: fit.states[row["cell"]]}), choice

    def by_temperature(self, criterion: Criterion) -> dict[str, Weights]:
        """The best at each temperature, by the name of its map. Localisation has its own choice."""
        kept = self.history[self.history["best"]]
        return {
            f"{SCORE}_t{number(value)}": self.best(criterion, temperature=value)[0]
            for value in sorted(set(kept.get("temperature", ())))
        }


def select_synthetic(
    cells: Candidates, test: StrPath, outputs: Mapping[str, StrPath], device: torch.device
) -> None:
    """Store the chosen `weights`, and their `predictions` for the test bags."""
    chosen, choice = cells.best(VAL_AUROC)
    choice["diverged_cells"] = int(cells.history["diverged"].sum())
    write_weights(outputs["weights"], replace(chosen, details=choice))
    bags = read_bags(test)
    logits, maps = infer_bags(chosen.model(), bags, device)
    write_answers(outputs["predictions"], bags, logits, maps, {"choice": choice})


def select_slides(
    cells: Candidates,
    fold_file: StrPath,
    folder: StrPath,
    description: StrPath,
    outputs: Mapping[str, StrPath],
    device: torch.device,
) -> None:
    """Store the chosen `weights`, and their answers for the fold's `slides` and `patches`."""
    fold, facts = SlideBags.of_fold(fold_file, folder), read_frame(fold_file, "fold")[1]
    chosen, choice = cells.best(VAL_LOSS)
    others = cells.by_temperature(VAL_LOSS)
    tables, answers, maps = [], [], dict[str, SlideMaps]()
    for part in (fold.part("val"), fold.part("test")):
        logits, own = infer_slides([chosen], part, device)
        for name, weights in others.items():
            same = weights.states.keys() == chosen.states.keys()
            for slide, other in (own if same else infer_slides([weights], part, device)[1]).items():
                own[slide] = replace(
                    own[slide], values={**own[slide].values, name: other.values[SCORE]}
                )
        tables.append(part.table.drop(columns=["group", "sha256"]))
        answers.append(logits)
        maps |= own

    details = {"choice": choice, **{key: facts.get(key) for key in ("features", "roster", "unit")}}
    used = fold.slides.query("part != 'test'")
    trained = training_details(read_frame(description, "fold"), used, fold.unit)
    write_weights(outputs["weights"], replace(chosen, details=details | trained))
    write_predictions(
        outputs["slides"], pd.concat(tables), np.concatenate(answers), details, fold.task
    )
    write_maps(outputs["patches"], maps)
