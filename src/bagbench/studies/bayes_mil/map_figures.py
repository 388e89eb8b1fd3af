"""Figs 1 and 2 of Cui et al.: where the models look."""

import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import FigureBase

from bagbench.config.registry import label_of
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.report.scene import add_colour_bar
from bagbench.report.style import NOTE_COLOUR, PAGE_WIDTH, drawing, keep_within, look, panel_title
from bagbench.scoring.maps import SCORE
from bagbench.scoring.measures import MAPS, METRICS
from bagbench.studies.bayes_mil.examples import Example, read_examples

_NO_POSITIONS = "No maps: the bags have no positions."
_ABLATED = (
    "patch_precision",
    "patch_froc",
    "patch_auroc",
    "patch_auroc_within",
    "accuracy",
    "auroc",
    "ece",
)
_COLUMNS = 5


def draw_ablation(
    outputs: Sequence[StrPath],
    examples: StrPath,
    summary: StrPath,
    models: Sequence[str],
    note: str,
    named: bool,
) -> None:
    """Fig. 1: a lesion under each variant of Bayes-MIL, and the variants' metrics."""
    scores = read_csv(summary).query("model in @models and metric in @_ABLATED")
    shown = read_examples(examples, named)[-1:]
    maps_height = 2 * min(1.5, 6.0 / (len(models) + 1)) + 0.3 if shown else 0.3
    numbers = scores[["model", "metric", "mean", "low", "high"]]
    note = " ".join([*(example.rule for example in shown), note]).strip()
    metrics = [metric for metric in _ABLATED if metric in set(numbers["metric"])]
    with drawing(outputs, numbers, maps_height + 1.6, note=note) as figure:
        above, below = figure.subfigures(2, squeeze=False, height_ratios=[maps_height, 1.6])[:, 0]
        if shown:
            _draw_close_ups(above, shown[0], models)
        else:
            above.text(0.5, 0.5, _NO_POSITIONS, ha="center", color=NOTE_COLOUR)
        for axes, metric in zip(below.subplots(1, len(metrics)), metrics, strict=True):
            rows = numbers[numbers["metric"] == metric].set_index("model").loc[list(models)]
            for place, (model, row) in enumerate(rows.iterrows()):
                axes.vlines(place, row["low"], row["high"], color=look(str(model))["color"])
                axes.plot(place, row["mean"], **look(str(model)))
            if rows["mean"].isna().all():
                axes.set(yticks=[])
                axes.text(
                    0.5, 0.5, "none", ha="center", color=NOTE_COLOUR, transform=axes.transAxes
                )
            axes.set(title=METRICS[metric].heading, xlim=(-0.6, len(models) - 0.4))
            axes.set_xticks(range(len(models)), list(map(_variant, models)), rotation=60)
            axes.locator_params(axis="y", nbins=4)
            keep_within(axes, 1)
            axes.grid(visible=False, axis="x")


def _draw_close_ups(figure: FigureBase, example: Example, models: Sequence[str]) -> None:
    scene, grid = example.scene, figure.subplots(2, len(models) + 1)
    left, top, right, bottom = window = scene.close_up
    scene.draw(grid[0, 0], None)
    if window != scene.window:
        grid[0, 0].plot(
            [left, right, right, left, left], [top, top, bottom, bottom, top], "k", lw=0.7
        )
    grid[0, 0].set_title(example.title)
    scene.draw(grid[1, 0], None, window=window)
    for row, kind in zip(grid, (SCORE, "data_uncertainty"), strict=True):
        for axes, model in zip(row[1:], models, strict=True):
            scene.draw(axes, example.maps[f"{model} {kind}"], example.scale(kind), window)
        add_colour_bar(figure, row, example.scale(kind), MAPS[kind])
    for axes, model in zip(grid[0, 1:], models, strict=True):
        axes.set_title(_variant(model))


def _variant(model: str) -> str:
    return label_of(model).removeprefix("Bayes-MIL-")


def draw_maps(
    outputs: Sequence[StrPath], examples: StrPath, models: Sequence[str], note: str, named: bool
) -> None:
    """Fig. 2: each model's attention on a negative and a positive slide, on one colour scale."""
    shown = read_examples(examples, named)
    if not shown:
        with drawing(outputs, pd.DataFrame({"note": [_NO_POSITIONS]}), 0.3) as figure:
            figure.text(0.5, 0.5, _NO_POSITIONS, ha="center", color=NOTE_COLOUR)
        return
    columns = {model: f"{model} {SCORE}" for model in models if f"{model} {SCORE}" in shown[0].maps}
    numbers = pd.concat(
        [example.maps[["slide_id", "x", "y", *columns.values()]] for example in shown]
    )
    across = min(_COLUMNS, len(columns) + 1)
    down, side = math.ceil((len(columns) + 1) / across), min(2.0, (PAGE_WIDTH - 0.8) / across)
    heights = [down * (side * example.scene.aspect + 0.25) + 0.25 for example in shown]
    note = f"{shown[0].rule} {note}".strip()
    with drawing(outputs, numbers, sum(heights), across * side + 0.8, note) as figure:
        parts = figure.subfigures(len(shown), squeeze=False, height_ratios=heights)[:, 0]
        for part, example in zip(parts, shown, strict=True):
            part.suptitle(example.title, fontweight="bold")
            grid = part.subplots(down, across, squeeze=False).ravel()
            example.scene.draw(grid[0], None)
            grid[0].set_title("Slide")
            for axes, (model, column) in zip(grid[1:], columns.items(), strict=False):
                example.scene.draw(axes, example.maps[column], example.scale(SCORE))
                axes.set_title(panel_title(model))
            for axes in grid[len(columns) + 1 :]:
                axes.set_axis_off()
            add_colour_bar(part, grid, example.scale(SCORE), MAPS[SCORE])
