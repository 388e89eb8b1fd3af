"""Fits a grid that has a model's options among its axes, under either protocol."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bagbench.config.registry import ModelSpec
from bagbench.io.names import OPTION, Cell, by_options, cell_name, option_text, without_options
from bagbench.training.tracker import FitResult


def fit_grid(
    fit: Callable[[ModelSpec, list[Cell]], FitResult], spec: ModelSpec, cells: Sequence[Cell]
) -> FitResult:
    """`fit` gets the model with each combination of options, and the protocol's own cells."""
    parts = []
    for options, own in by_options(cells):
        result = fit(spec.at(own[0]), list(map(without_options, own)))
        names = {cell_name(without_options(cell)): cell_name(cell) for cell in own}
        shown = {
            OPTION + name: value if type(value) in (int, float) else option_text(value)
            for name, value in options.items()
        }
        history = result.history.assign(cell=result.history["cell"].map(names), **shown)
        states = {names[cell]: state for cell, state in result.weights.states.items()}
        weights = replace(result.weights, states=states)
        parts.append(replace(result, cells=own, history=history, weights=weights))
    return FitResult.merge(parts)
