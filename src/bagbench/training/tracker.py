"""Follows a fit: records each epoch, and keeps each cell's best weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from bagbench.config.registry import ModelSpec
from bagbench.io.atomic import StrPath
from bagbench.io.formats import write_frame
from bagbench.io.names import Cell, cell_name
from bagbench.models.interface import cell_state
from bagbench.tasks import Task
from bagbench.training.history import Criterion, choose
from bagbench.training.weights import Weights, write_weights


@dataclass(frozen=True)
class FitResult:
    """What a training protocol returns.

    `history` has a row per cell and epoch: `cell`, the cell's values, `epoch`, `step`, the
    protocol's measures, `best` (the epoch whose weights were kept) and `diverged` (a cell's last
    row, if its numbers stopped being finite there).
    """

    cells: Sequence[Cell]
    criterion: Criterion
    history: pd.DataFrame
    weights: Weights

    def best_cell(self) -> str:
        return str(choose(self.history, self.criterion, self.cells[0])["cell"])

    def best_model(self) -> nn.Module:
        """The best cell at its best epoch, on the CPU and ready to predict."""
        return self.weights.model(self.best_cell())

    def summary(self) -> str:
        """The best cell's kept epoch in a line, and the model's finding if it has one."""
        if not self.history["best"].any():
            return "diverged in its first epoch"
        best = choose(self.history, self.criterion, self.cells[0])
        last = self.history.loc[self.history["cell"] == best["cell"], "epoch"].max()
        kept = f"kept epoch {best['epoch']} of {last}: " if best["step"] else ""
        finding = self.weights.details.get("finding")
        return kept + _in_words(best) + (f". {finding}" if finding else "")

    def write(self, history: StrPath, weights: StrPath) -> None:
        write_frame(history, self.history, "history")
        write_weights(weights, self.weights)


class Tracker:
    _ARRAYS = ("_merit", "_eligible", "best_epoch", "diverged_epoch")

    def __init__(self, model: nn.Module, cells: Sequence[Cell], criterion: Criterion) -> None:
        self._model, self._cells, self._criterion = model, cells, criterion
        self._epochs: list[dict[str, NDArray[np.generic]]] = []
        self._states: dict[int, dict[str, Tensor]] = {}
        self._merit = np.full(len(cells), -np.inf)
        self._eligible = np.zeros(len(cells), dtype=bool)
        self.best_epoch = np.zeros(len(cells), dtype=np.int64)  # from 1; 0 is none yet
        self.diverged_epoch = np.zeros(len(cells), dtype=np.int64)

    @property
    def all_diverged(self) -> bool:
        return bool(self.diverged_epoch.all())

    @property
    def epochs(self) -> int:
        return len(self._epochs)

    def latest(self) -> str:
        """The last epoch's measures, of the cell that is best so far."""
        cell = self._merit.argmax()
        return "".join(_in_words({k: v[cell] for k, v in row.items()}) for row in self._epochs[-1:])

    def state_dict(self) -> dict[str, Any]:
        return {
            "epochs": [{name: v.tolist() for name, v in row.items()} for row in self._epochs],
            "states": self._states,
            **{name: getattr(self, name).tolist() for name in self._ARRAYS},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._epochs = [{name: np.array(v) for name, v in row.items()} for row in state["epochs"]]
        self._states = state["states"]
        for name in self._ARRAYS:
            getattr(self, name)[:] = state[name]

    def record(
        self, step: int, measures: Mapping[str, ArrayLike], eligible: ArrayLike = True
    ) -> None:
        """Close an epoch. Each measure has a value per cell.

        A cell has diverged once a measure named `*_loss` is not finite; its earlier epochs still
        count. An `eligible` epoch beats any that is not, and the earlier of two equals stays.
        """
        epoch = self.epochs + 1
        columns = {"epoch": epoch, "step": step, **measures}
        row = {name: np.full(len(self._cells), value) for name, value in columns.items()}
        self._epochs.append(row)

        finite = np.isfinite([row[name] for name in row if name.endswith("_loss")]).all(axis=0)
        self.diverged_epoch[~finite & (self.diverged_epoch == 0)] = epoch
        merit = row[self._criterion.column] * (1 if self._criterion.higher_is_better else -1)
        passes = np.full(len(self._cells), eligible, dtype=bool)
        better = np.where(passes == self._eligible, merit > self._merit, passes)
        for cell in np.flatnonzero(better & (self.diverged_epoch == 0)).tolist():
            self._merit[cell], self._eligible[cell] = merit[cell], passes[cell]
            self.best_epoch[cell] = epoch
            self._states[cell] = cell_state(self._model, cell)

    def result(self, spec: ModelSpec, width: int, task: Task) -> FitResult:
        names = [cell_name(cell) for cell in self._cells]
        index = np.repeat(np.arange(len(names)), len(self._epochs))
        history = pd.DataFrame(
            [{"cell": name, **cell} for name, cell in zip(names, self._cells, strict=True)]
        ).take(index)
        for column in self._epochs[0]:
            history[column] = np.stack([row[column] for row in self._epochs], axis=1).ravel()
        epoch, end = history["epoch"].to_numpy(), self.diverged_epoch[index]
        history["best"] = epoch == self.best_epoch[index]
        history["diverged"] = epoch == end
        history = history[(end == 0) | (epoch <= end)].reset_index(drop=True)
        states = {names[cell]: state for cell, state in sorted(self._states.items())}
        return FitResult(
            self._cells, self._criterion, history, Weights(spec, width, states, {}, task)
        )


def _in_words(measures: Mapping[str, Any]) -> str:
    shown = [name for name in measures if name == "train_loss" or name.startswith("val_")]
    return ", ".join(f"{name.replace('_', ' ', 1)} {measures[name]:.3f}" for name in shown)
