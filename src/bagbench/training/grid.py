"""Fits a grid whose cells cannot all train together, under either protocol."""

from collections.abc import Callable
from dataclasses import replace

from bagbench.config.registry import ModelSpec
from bagbench.io.names import OPTION, Cell, cell_name, option_text, without_options
from bagbench.training.checkpoint import Checkpoint
from bagbench.training.history import joined
from bagbench.training.tracker import FitResult


def fit_grid(
    fit: Callable[..., FitResult], spec: ModelSpec, packs: list[list[Cell]], kept: Checkpoint | None
) -> FitResult:
    """`fit` gets the model with each pack's options, and the protocol's own `cells`.

    Weights have one set of options, so those of cells with others than the best's are dropped.
    """
    histories, parts, checkpoint = [], [], kept if len(packs) == 1 else None
    for pack in packs:
        part = fit(spec.at(pack[0]), cells=list(map(without_options, pack)), checkpoint=checkpoint)
        names = {cell_name(without_options(cell)): cell_name(cell) for cell in pack}
        options = ((axis, value) for axis, value in pack[0].items() if axis.startswith(OPTION))
        shown = {axis: v if type(v) in (int, float) else option_text(v) for axis, v in options}
        histories.append(part.history.assign(cell=part.history["cell"].map(names), **shown))
        states = {names[cell]: state for cell, state in part.weights.states.items()}
        parts.append(replace(part.weights, states=states))
    whole = replace(part, cells=[c for pack in packs for c in pack], history=joined(histories))
    best = whole.best_cell() if whole.history["best"].any() else ""
    chosen = next((weights for weights in parts if best in weights.states), parts[0])
    states = {c: state for w in parts if w.spec == chosen.spec for c, state in w.states.items()}
    return replace(whole, weights=replace(chosen, states=states))
