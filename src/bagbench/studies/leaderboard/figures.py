"""The leaderboard's figures: the grid of shortfalls, and those with a panel per generator."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import NullLocator

from bagbench.config.registry import label_of
from bagbench.io.atomic import StrPath
from bagbench.report.curves import draw_curves, draw_nothing, shared_legend
from bagbench.report.style import (
    MAP_COLOURS,
    NOTE_COLOUR,
    OUTLINE_COLOUR,
    PAGE_WIDTH,
    drawing,
    look,
)
from bagbench.studies.leaderboard.exhibits import WITHIN
from bagbench.studies.leaderboard.results import Board, Ranks
from bagbench.studies.leaderboard.tables import wins_in

Outputs = Sequence[StrPath]

_COLUMNS = 4  # of panels
# The largest shortfall of each colour. They darken as it grows, so they also read in grey.
_BANDS = {
    "Leads or ties": (0.0, "#9ECAE9"),
    "Behind by up to 0.01": (0.01, "#FFF3DE"),
    "0.01 to 0.03": (0.03, "#FDD49E"),
    "0.03 to 0.1": (0.1, "#FCA265"),
    "Over 0.1": (float("inf"), "#E8693F"),
}
_UNRANKED = "#EBEBEB"
_WIDTH, _HEIGHT, _LETTER = 0.42, 0.19, 0.065  # inches, of a cell and of a label's letter
_SIZE = 6.5  # points
_GAP = 0.3  # cells, between groups of rows or columns


def draw_sets(outputs: Outputs, note: str, scores: StrPath) -> None:
    numbers = (ranks := Ranks(scores)).sets()
    sets = numbers.drop_duplicates("set")[["source", "set", "metric"]].to_numpy()
    names = [
        ("" if name.startswith(source) else f"{source}: ")
        + name
        + ("" if metric == "AUROC" else f" ({metric})")
        for source, name, metric in sets
    ]
    _draw_grid(outputs, note, numbers, ranks.standings(), "set", names)


def draw_sources(outputs: Outputs, note: str, scores: StrPath) -> None:
    numbers = (ranks := Ranks(scores)).sources()
    _draw_grid(outputs, note, numbers, ranks.standings(), "source", numbers["source"].unique())


def _draw_grid(
    outputs: Outputs,
    note: str,
    numbers: pd.DataFrame,
    models: pd.DataFrame,
    by: str,
    rows: Iterable[str],
) -> None:
    across, heads = _places(models, "model", "competes"), wins_in(models)
    down = _places(numbers.drop_duplicates(by), by, "source" if by == "set" else "kind")
    above = [index - len(heads) - _GAP for index in range(len(heads))]
    top, bottom, right = above[0] - 0.5, max(down.values()) + 0.5, max(across.values()) + 0.5
    labels, names = list(models["label"]), [*heads, *rows]
    slant = 0.7 * _LETTER * max(map(len, labels))
    width = _WIDTH * (right + 0.5) + _LETTER * max(map(len, names)) + slant + 0.3
    height = _HEIGHT * (bottom - top) + slant + 0.6
    with drawing(outputs, numbers, height, max(width, 4.0), note) as figure:
        axes = figure.subplots()
        cells = {(row[by], row["model"]): row for row in numbers.to_dict("records")}
        for x, model in zip(across.values(), models.to_dict("records"), strict=True):
            for y, column in zip(above, heads.values(), strict=True):
                _write(axes, x, y, f"{model[column]:.0%}" if pd.notna(model[column]) else "")
            for name, y in down.items():
                _draw_cell(axes, x, y, cells.get((name, model["model"])))
        axes.set(xlim=(-0.5, right), ylim=(bottom, top), frame_on=False)
        axes.xaxis.tick_top()
        axes.set_xticks(
            list(across.values()), labels, rotation=45, ha="left", rotation_mode="anchor"
        )
        axes.set_yticks([*above, *down.values()], names)
        axes.tick_params(length=0, labelsize=_SIZE + 0.5)
        axes.grid(visible=False)
        keys = [Patch(color=colour, label=label) for label, (_, colour) in _BANDS.items()]
        if not models["competes"].all():
            keys.append(Patch(color=_UNRANKED, label="Ceiling"))
        figure.legend(
            handles=keys,
            loc="outside lower center",
            ncols=len(keys) if width > 6.5 else 3,
            fontsize=_SIZE + 0.5,
            handlelength=1.2,
            columnspacing=1.2,
        )


def _places(table: pd.DataFrame, name: str, group: str) -> dict[str, float]:
    gaps = table[group].ne(table[group].shift()).cumsum() - 1
    pairs = zip(table[name], gaps, strict=True)
    return {key: index + _GAP * gap for index, (key, gap) in enumerate(pairs)}


def _draw_cell(axes: Axes, x: float, y: float, row: Mapping[Any, Any] | None) -> None:
    if row is None or pd.isna(row["shortfall"]):
        _write(axes, x, y, "–" if row is None else "n/a", color=NOTE_COLOUR)
        return
    band = next(colour for limit, colour in _BANDS.values() if row["shortfall"] <= limit)
    colour = band if row["competes"] else _UNRANKED
    axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
    text = f"{row['shortfall']:z.3f}".replace("0.", ".").replace("-", "−")
    is_clear = row["low"] > 0 or row["high"] < 0
    _write(axes, x, y, text, color="black", fontweight="bold" if is_clear else "normal")


def _write(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    axes.text(x, y, text, ha="center", va="center_baseline", fontsize=_SIZE, **style)


def draw_gap_curves(outputs: Outputs, note: str, **sources: Any) -> None:
    numbers = Board(smoke=False, **sources).curves().query("model != 'bayes'")
    if numbers.empty:
        draw_nothing(outputs, numbers, note)
        return
    rows, width = _layout(numbers)
    columns = 4 if width == PAGE_WIDTH else 2
    legend = 0.17 * math.ceil(numbers["model"].nunique() / columns)
    with drawing(outputs, numbers, 0.7 + 1.9 * rows + legend, width, note) as figure:
        for name, axes in _panels(figure, numbers).items():
            draw_curves(axes, numbers[numbers["generator"] == name], "n", "gap")
            axes.axhspan(-WITHIN, WITHIN, color=NOTE_COLOUR, alpha=0.1, linewidth=0)
            axes.axhline(0, color="black", linestyle="--", linewidth=1.1, label=label_of("bayes"))
            axes.set_yscale("symlog", linthresh=WITHIN, linscale=0.5)
            ticks = [0, WITHIN, 0.03, 0.1, 0.3]
            axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.yaxis.set_minor_locator(NullLocator())
            lowest, highest = numbers["low"].min(), numbers["high"].max()
            axes.set_ylim(min(-WITHIN / 2, 1.1 * lowest), max(0.5, 1.1 * highest))
        for axes in figure.axes[:: math.ceil(len(figure.axes) / rows)]:
            axes.set_ylabel("AUROC below Bayes")
        shared_legend(figure, columns)


def draw_localisation(outputs: Outputs, note: str, **sources: Any) -> None:
    numbers = Board(smoke=False, **sources).localisation()
    if numbers.empty:
        draw_nothing(outputs, numbers, note)
        return
    trained = numbers[numbers["model"] != "bayes"]
    labels = _map_labels(trained)
    places = {label: place for place, label in enumerate(labels.unique())}
    rows, width = _layout(numbers)
    height = 0.6 + rows * (0.7 + 0.19 * len(places))
    with drawing(outputs, numbers, height, width, _with_key(note, labels)) as figure:
        for name, axes in _panels(figure, numbers).items():
            ours = trained[trained["generator"] == name]
            ceiling = numbers[(numbers["generator"] == name) & (numbers["model"] == "bayes")]
            y, colours = labels[ours.index].map(places), [look(m)["color"] for m in ours["model"]]
            for measure, text, line, marker, size in (
                ("instance_auroc", "All instances", "--", "o", 3.5),
                ("within_auroc", "Within positive bags", ":", "D", 5),
            ):
                style: dict[str, Any] = {"marker": marker, "markersize": size, "linestyle": ""}
                style["fillstyle"] = "full" if marker == "o" else "none"
                for value, place, colour in zip(ours[measure], y, colours, strict=True):
                    axes.plot(value, place, color=colour, zorder=3, clip_on=False, **style)
                axes.plot([], [], color="black", label=text, **style)
                limit = ceiling[measure].iloc[0]
                axes.axvline(limit, color="black", ls=line, lw=1, label=f"{text}: ceiling")
            worst = np.nanmin([0.5, *numbers["instance_auroc"], *numbers["within_auroc"]])
            axes.set(xlim=(worst - 0.03, 1.01), ylim=(max(len(places), 1) - 0.5, -0.5))
            axes.set_yticks(list(places.values()), list(places))
            axes.set_xlabel("Instance AUROC")
        shared_legend(figure, 4 if width == PAGE_WIDTH else 2)


def draw_example_maps(outputs: Outputs, note: str, **sources: Any) -> None:
    numbers = Board(smoke=False, **sources).example_maps()
    if numbers.empty:
        draw_nothing(outputs, numbers, note)
        return
    labelled = numbers.assign(label=_map_labels(numbers))
    order = list(labelled["label"].unique())
    bags = [bag for _, bag in labelled.groupby("bag")]
    note = _with_key(note, labelled["label"])
    with drawing(outputs, numbers, 0.9 + 0.19 * len(order), note=note) as figure:
        sizes = [bag["instance"].max() for bag in bags]
        panels = figure.subplots(1, len(bags), sharey=True, squeeze=False, width_ratios=sizes)[0]
        for place, (axes, bag) in enumerate(zip(panels, bags, strict=True), start=1):
            values = bag.pivot_table("value", "label", "instance", dropna=False).loc[order]
            values = values.sub(values.min(axis=1), axis=0)
            values = values.div(values.max(axis=1).clip(lower=1e-30), axis=0)
            if bag["shifted"].all():  # then a flat map marks every instance, and not none
                values.loc[values.max(axis=1) == 0] = 1.0
            extent = (0.5, values.shape[1] + 0.5, len(order) - 0.5, -0.5)
            image = axes.imshow(
                values, MAP_COLOURS, vmin=0, vmax=1, aspect="auto", extent=extent,
                interpolation="nearest",
            )  # fmt: skip
            _outline(axes, bag.drop_duplicates("instance")["shifted"].tolist(), len(order))
            axes.set(title=f"Positive bag {place}", xlabel="Instance, j")
            axes.set_yticks(range(len(order)), order)
            axes.grid(visible=False)
        bar = figure.colorbar(image, ax=list(panels), ticks=[0, 1], pad=0.02)
        bar.set_ticklabels(["least", "most"])


def _outline(axes: Axes, shifted: Sequence[int], rows: int) -> None:
    for start, end in np.flatnonzero(np.diff([0, *shifted, 0])).reshape(-1, 2):
        box = Rectangle((start + 0.5, -0.5), end - start, rows, fill=False, lw=1.2, clip_on=False)
        axes.add_patch(box).set_edgecolor(OUTLINE_COLOUR)


def _map_labels(table: pd.DataFrame) -> "pd.Series[str]":
    """A map's name says so if its model had fewer bags than another on the same generator."""

    def label(model: str, name: str, budget: object, n: int, most: int) -> str:
        text = "Exact posterior" if model == "bayes" else label_of(model)
        text += "" if name == "score" else f", {name.replace('_', ' ')}"
        text += f", N = {n}" if n < most else ""
        return f"{text} †" if budget in ("reduced", "modified") else text

    table = table.assign(most=table.groupby("generator")["n"].transform("max"))
    rows = table[["model", "map", "budget", "n", "most"]].to_numpy()
    return pd.Series([label(*row) for row in rows], table.index, dtype=str)


def _with_key(note: str, labels: "pd.Series[str]") -> str:
    return f"† Not the published budget. {note}" if labels.str.endswith("†").any() else note


def _layout(numbers: pd.DataFrame) -> tuple[int, float]:
    """The rows of panels, and the figure's width."""
    count = numbers["generator"].nunique()
    return math.ceil(count / _COLUMNS), PAGE_WIDTH * (1 if count > 1 else 0.65)


def _panels(figure: Figure, numbers: pd.DataFrame) -> dict[str, Axes]:
    names, rows = numbers["generator"].unique(), _layout(numbers)[0]
    grid = figure.subplots(rows, math.ceil(len(names) / rows), sharey=True, squeeze=False).ravel()
    for spare in grid[len(names) :]:
        spare.remove()
    for name, axes in zip(names, grid, strict=False):
        axes.set_title(name if len(names) > 1 else "")
    return dict(zip(names, grid, strict=False))
