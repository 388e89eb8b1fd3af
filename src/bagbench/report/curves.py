"""Panels of one curve per model, which most figures of the synthetic study are made of."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bagbench.config.registry import label_of
from bagbench.io.atomic import StrPath
from bagbench.report.style import NOTE_COLOUR, PAGE_WIDTH, drawing, line_of, look

AXIS_LABELS = {"n": "Training bags, N", "delta": "Shift, Δ"}
_HOLLOW = {"reduced": "Hollow: reduced budget", "modified": "Hollow: modified protocol"}
_OPEN: dict[str, Any] = {"ls": "", "markerfacecolor": "white", "markersize": 5.5, "zorder": 2.5}


def draw_nothing(outputs: Sequence[StrPath], numbers: pd.DataFrame, note: str) -> None:
    """In place of a figure that has only smoke runs, so that its files are there all the same."""
    with drawing(outputs, numbers, 0.4, PAGE_WIDTH * 0.6, note) as figure:
        axes = figure.subplots()
        axes.text(0, 0.5, "Nothing to draw: this figure has only smoke runs.", va="center")
        axes.set_axis_off()


def draw_curves(axes: Axes, table: pd.DataFrame, x: str, y: str, short: bool = False) -> None:
    """Plot `y` against `x` for each model, with a band from `low` to `high` where they exist.

    A point is hollow if its `budget` is not the published one. `short` drops "(pred)" and "(emb)"
    from the labels, for a panel whose title says it. Otherwise an `emb` model, which shares its
    colour with a `pred` one, has a broken line and half-filled points.
    """
    for model in table["model"].unique():
        rows = table[table["model"] == model].sort_values(x)
        label, style = label_of(model), look(model)
        if short:
            label = label.removesuffix(" (pred)").removesuffix(" (emb)")
        if model == "bayes":
            style |= {"marker": "_", "markersize": 30} if len(rows) == 1 else {}
            axes.plot(rows[x], rows[y], "--", label=label, linewidth=1.1, zorder=3, **style)
            continue
        hollow = rows[rows["budget"].isin(_HOLLOW)] if "budget" in rows else rows[:0]
        for budget, points in hollow.groupby("budget") if len(hollow) else ():
            axes.plot(points[x], points[y], **_OPEN, **style)
            axes.plot([], [], "o", color=NOTE_COLOUR, label=_HOLLOW[str(budget)], **_OPEN)
        if model.endswith("_emb") and not short:
            style |= {
                "linestyle": line_of(model),
                "fillstyle": "left",
                "markerfacecoloralt": "white",
            }
        axes.plot(rows[x], rows[y], label=label, **style)
        if "low" in rows and len(rows) == 1:
            axes.vlines(rows[x], rows["low"], rows["high"], color=style["color"], alpha=0.5)
        elif "low" in rows:
            band = (rows[x], rows["low"], rows["high"])
            axes.fill_between(*band, color=style["color"], alpha=0.15, linewidth=0)
    axes.set_xlabel(AXIS_LABELS[x])
    if x == "n":
        mark_sizes(axes, sorted(table["n"].unique()))


def mark_sizes(axes: Axes, sizes: Sequence[int], apart: float = 0.15) -> None:
    """A log axis with ticks at sizes that were run, at least this share of it apart."""
    ratio = (sizes[-1] / sizes[0]) ** apart
    ticks = [sizes[0]]
    for size in sizes[1:]:
        if size >= ticks[-1] * ratio:
            ticks.append(size)
    axes.set_xscale("log")
    margin = max((sizes[-1] / sizes[0]) ** 0.05, 1.05)  # a single size has no range of its own
    axes.set_xlim(sizes[0] / margin, sizes[-1] * margin)
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def shared_legend(figure: Figure, columns: int = 5) -> None:
    """One legend under all panels, with each label once."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    labels = sorted(entries, key=lambda label: label in _HOLLOW.values())
    figure.legend([entries[k] for k in labels], labels, loc="outside lower center", ncols=columns)
