"""The trained model that `fit`, `fit_slides` and `load_model` return."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self
from zipfile import is_zipfile

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from bagbench.api.arguments import load_bags
from bagbench.api.cohort import SlideSet, require_slides
from bagbench.bags.batch import Batch, in_order
from bagbench.bags.store import Bags, require_bags
from bagbench.cohorts.fold_plan import require_positions
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.formats import write_frame
from bagbench.models.interface import Output, SelfFitting, cell_state
from bagbench.report.privacy import without_paths
from bagbench.runtime.bundle import Bundle, read_bundle
from bagbench.scoring.inference import infer_slides
from bagbench.scoring.maps import SlideMaps
from bagbench.scoring.new_slides import (
    columns_by_name,
    mismatch,
    remark_on_unit,
    require_like,
    seen_bags,
    unfamiliar_bags,
)
from bagbench.scoring.predictions import for_people
from bagbench.tasks import Task
from bagbench.training.direct import finding_of
from bagbench.training.fold_bags import SlideBags
from bagbench.training.predict import bag_logits
from bagbench.training.tracker import FitResult
from bagbench.training.weights import Weights, read_weights, write_weights

_log = logging.getLogger(__name__)


class _Finding(str):
    """Text that can also be called, since both `model.finding` and `model.finding()` are public."""

    def __call__(self) -> str:
        return str(self)


class Model(nn.Module):
    """One trained grid cell. It is called as its `network` is, and has that module's attributes.

    `history` has a row for every epoch of every cell, and is empty if the model came from a file.
    One from a `model.zip` is the mean of its folds and seeds, which `network` lists.
    """

    def __init__(
        self,
        cells: Weights,
        cell: str | None = None,
        history: pd.DataFrame | None = None,
        trained_on: SlideSet | None = None,
        bundle: Bundle | None = None,
    ) -> None:
        super().__init__()
        self._members, self.card = (bundle.members, bundle.card) if bundle else ([], {})
        self.network = nn.ModuleList(w.model() for w in self._members) or cells.model(cell)
        self.history = pd.DataFrame() if history is None else history
        self._cells, self._cell = cells, cell or next(iter(cells.states))
        self._trained_on = trained_on  # with the validation slides; a file has only their digests
        self.eval()

    @classmethod
    def best_of(cls, result: FitResult, trained_on: SlideSet | None = None) -> Self:
        return cls(result.weights, result.best_cell(), result.history, trained_on)

    def forward(self, batch: Batch) -> Output:
        output: Output = self.network(batch)
        return output

    def __getattr__(self, name: str) -> Any:
        if name == "network" or name.startswith("_"):
            return super().__getattr__(name)
        return getattr(self.network, name)

    @property
    def weights(self) -> Weights:
        """The network's present weights, with what it takes to build it again."""
        if self._members:
            raise InputError("this model is the mean of several. To keep it, copy its model.zip.")
        return replace(self._cells, states={self._cell: cell_state(self.network, 0)})

    @property
    def finding(self) -> _Finding:
        """What a model that fits itself found, in words."""
        if not isinstance(self.network, SelfFitting):
            return _Finding()
        return _Finding(finding_of(self.network, self._cells.spec.name))

    def best_model(self) -> Self:
        """This model itself, as validation has chosen it already."""
        return self

    def save(self, path: StrPath) -> None:
        """As a weights file, which `load_model` reads."""
        write_weights(path, self.weights)

    def write(self, history: StrPath, weights: StrPath) -> None:
        """The history, and the weights that training left in every cell, as a fit job does."""
        write_frame(history, self.history, "history")
        write_weights(weights, self._cells)

    def predict(self, slides: SlideSet) -> pd.DataFrame:
        """A row for each bag, as in a new cohort's `predictions.csv`."""
        bags, votes, _ = self._infer(slides)
        task, columns = self._cells.task, columns_by_name(self._features(slides), slides.features)
        table = bags.table.assign(**{c: bags.table.get(c) for c in task.columns})
        seen = None if self.card else self._seen(slides, bags)  # a zip knows no training slide
        flags = unfamiliar_bags(self._members or [self._cells], bags, columns)
        table = self._answered(table.assign(in_training=seen, **flags), votes)
        return for_people(table, task).reset_index(drop=True)

    def score(self, slides: SlideSet) -> dict[str, float]:
        """The task's metrics, on the slides that have a label.

        Those that the model has seen are left out, unless that is all of them.
        """
        task, theirs = self._cells.task, slides.bags.task
        if not _can_recode(theirs, task):
            raise InputError(
                f"the model is for {task.kind} {task.names}, and these labels are for "
                f"{theirs.kind} {theirs.names}. Read both with the same labels."
            )
        bags, votes, _ = self._infer(replace(slides, bags=slides.labelled()))
        seen = self._seen(slides, bags)
        if self.card:
            _log.warning("A model.zip cannot tell which slides trained it. Leave those out.")
        elif seen.all():
            _log.warning("The model has seen all these bags or their patients: this is no test.")
        elif seen.any():
            _log.warning("%d bags are left out, as they or their patients trained it.", seen.sum())
        table = self._answered(bags.table, votes)[~seen | seen.all()]
        return {n: task.score(n, table) for n in (task.all_metrics if self.card else task.metrics)}

    def patch_scores(self, slides: SlideSet) -> pd.DataFrame:
        """A row for each patch, in its file's order, with its position and the model's maps."""
        frames = []
        for slide, maps in self._infer(slides)[2].items():
            if not maps.values:
                raise InputError(f"{self._cells.spec.name} scores no patch. Fit another model.")
            places = (
                {} if maps.positions is None else dict(zip("xy", maps.positions.T, strict=True))
            )
            rows = np.arange(len(next(iter(maps.values.values()))))
            frames.append(pd.DataFrame({"slide_id": slide, "patch": rows, **places, **maps.values}))
        return pd.concat(frames, ignore_index=True)

    def _answered(self, table: pd.DataFrame, votes: NDArray[Any]) -> pd.DataFrame:
        table = table.assign(**self._cells.task.answers(votes))
        return self._cells.task.decided(table, self.card["threshold"]) if self.card else table

    def _features(self, slides: SlideSet) -> Mapping[str, Any]:
        """What made the training features. Of a fit on plain bags, only the width is known."""
        unknown = {"encoder": slides.features["encoder"], "width": self._cells.width}
        return self._cells.details.get("features") or unknown

    def _seen(self, slides: SlideSet, bags: SlideBags) -> Any:
        columns = columns_by_name(self._features(slides), slides.features)
        trained = self._trained_on.bags if self._trained_on else SlideBags(bags.slides[:0], "")
        return seen_bags([self._cells], trained, bags, columns)

    def _infer(self, slides: SlideSet) -> tuple[SlideBags, Any, dict[str, SlideMaps]]:
        require_slides(slides)
        members, trained = self._members or [self.weights], self._features(slides)
        weights, new = members[0], dict(slides.features)
        new |= {"encoder": without_paths(new["encoder"])} if self.card else {}
        if "features" not in weights.details:
            _log.warning("The model does not say which encoder it was trained on. Check yours.")
        require_positions([weights.spec.name], "given", slides.inventory)
        if cause := mismatch(trained, new):
            raise InputError(f"the model cannot predict these slides: {cause}")
        task, theirs, table = weights.task, slides.bags.task, slides.slides
        if not _can_recode(theirs, task):
            table = table.drop(columns=list(theirs.columns))
        elif task.has_classes:
            codes = dict(enumerate(map(task.names.index, theirs.names)))
            table = table.assign(label=table["label"].map(codes).astype("Int64"))
        unit = weights.details.get("unit") or "slide"
        remark_on_unit(unit, slides.bags.unit, table)
        bags = replace(slides.bags, slides=table, known_task=task, unit=unit)
        columns = columns_by_name(trained, slides.features)
        is_new = not self._trained_on or slides.inventory is not self._trained_on.inventory
        if is_new and not slides.settings.allow_unlike_features:
            require_like(weights, bags, columns, "the model cannot predict this cohort")
        device = next(chain(self.parameters(), self.buffers()), torch.empty(0)).device
        return bags, *infer_slides(members, bags, device, columns)


def load_model(path: StrPath, cell: str | None = None, *, model: str | None = None) -> Model:
    """A trained model from a `model.zip`, or from a weights file, of whose cells `cell` picks one.

    A file never decides what is imported: for a model of your own, name it as `model`.
    """
    if Path(path).suffix.lower() == ".zip" or is_zipfile(path):
        bundle = read_bundle(path, [model] if model else [])
        return Model(bundle.members[0], bundle=bundle)
    return Model(read_weights(path, [model] if model else []), cell)


def predict(model: nn.Module, bags: Bags, device: str = "cpu") -> NDArray[Any]:
    """Each bag's output: for two classes the log-odds, and otherwise as the model's task has it.

    Any module other than a `Model` is taken to give log-odds.
    """
    if not isinstance(model, nn.Module):
        raise InputError(
            f"`predict` takes a model, and was given a {type(model).__name__}. Give what `fit`, "
            "`fit_slides` or `load_model` returns."
        )
    require_bags(bags)
    if not isinstance(model, Model):
        source = load_bags(bags, None, bags.features.shape[1], device)
        return bag_logits(model.to(device), in_order(source)).ravel()
    trained = model._cells
    if model._members:
        votes = np.stack([predict(Model(own), bags, device) for own in model._members], axis=-1)
        return trained.task.outputs_in(pd.DataFrame(trained.task.answers(votes)))
    source = load_bags(bags, trained.spec.name, trained.width, device)
    outputs = trained.task.in_label_units(bag_logits(model.network.to(device), in_order(source)))
    return outputs[0] if trained.task.outputs > 1 else outputs.ravel()


def _can_recode(theirs: Task, ours: Task) -> bool:
    """Whether labels that were read for one task can be said in the terms of the other."""
    return theirs.kind == ours.kind and set(theirs.names) <= set(ours.names)
