"""The figures of Harvey et al., and one of every model's gap to Bayes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bagbench.config.registry import MODELS, label_of
from bagbench.config.synthetic import PAPER_MODELS
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.formats import read_frame
from bagbench.report.curves import draw_curves, draw_nothing, mark_sizes, shared_legend
from bagbench.report.style import NOTE_COLOUR, PAGE_WIDTH, drawing, look
from bagbench.studies.shifted_mean.agreement import paired
from bagbench.studies.shifted_mean.results import POINT, Results

Outputs = Sequence[StrPath]

_SHIFTED = "#D55E00"
_LEVELS = ["Prediction aggregation", "Embedding aggregation", "Other models"]


def _level(model: str) -> str:
    if model in MODELS and model.endswith("_pred"):
        return _LEVELS[0]
    return _LEVELS[1 if model in PAPER_MODELS else 2]


def _sweep(table: pd.DataFrame, x: str, values: Sequence[float], fixed: float) -> pd.DataFrame:
    """The rows with these `values` of `x`, which is `n` or `delta`, and the other one `fixed`."""
    other = "delta" if x == "n" else "n"
    trained = table[table["budget"] != "smoke"]  # a smoke run's score would only mislead
    return trained[trained[x].isin(values) & (trained[other] == fixed)]


def _by_level(
    outputs: Outputs, numbers: pd.DataFrame, x: str, y: str, y_label: str, note: str
) -> None:
    if numbers.empty:
        draw_nothing(outputs, numbers, note)
        return
    levels = numbers["model"].map(_level).where(numbers["model"] != "bayes")
    titles = sorted(levels.dropna().unique(), key=_LEVELS.index) or [""]
    width = PAGE_WIDTH if len(titles) > 1 else PAGE_WIDTH * 0.6
    with drawing(outputs, numbers, 3.3, width, note) as figure:
        panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for axes, title in zip(panels, titles, strict=True):
            draw_curves(axes, numbers[levels.isna() | (levels == title)], x, y, short=True)
            axes.set_title(title)
            if x == "n" and len(titles) > 2:
                mark_sizes(axes, sorted(numbers["n"].unique()), apart=0.25)
            if "bayes" not in set(numbers["model"]):
                axes.axhline(0, color="black", linestyle="--", linewidth=1.1)
        panels[0].set_ylabel(y_label)
        shared_legend(figure, 5 if len(titles) > 1 else 3)


def draw_auroc(outputs: Outputs, summary: StrPath, note: str, x: str, **sweep: Any) -> None:
    """Figs 1 and A.1: the paper's models along one sweep, with ±1 s.d. over seeds."""
    table = read_csv(summary)
    numbers = _sweep(table[table["model"].isin(["bayes", *PAPER_MODELS])], x, **sweep)
    if numbers["sd"].notna().any():
        mean, sd = numbers["test_auroc"], numbers["sd"]
        numbers = numbers.assign(low=mean - sd, high=mean + sd)
    _by_level(outputs, numbers, x, "test_auroc", "Test AUROC", note)


def draw_beside_published(
    outputs: Outputs, summary: StrPath, note: str, x: str, **sweep: Any
) -> None:
    """Fig. 1 or A.1 on the paper's own points: ours on the left, and theirs on the same axes."""
    tables = {"ours": read_csv(summary), "published": Results.published().summary}
    numbers = pd.concat(
        [table.assign(source=source) for source, table in tables.items()], ignore_index=True
    )[["source", *POINT, "test_auroc", "budget"]]
    numbers = _sweep(numbers[numbers["model"].isin(["bayes", *PAPER_MODELS])], x, **sweep)
    full = paired(numbers.query("source == 'ours'")).query("budget == 'full'")
    if len(full):
        note = (
            f"Median absolute difference: {full['difference'].abs().median():.4f}, over the "
            f"{len(full)} points here that ran at full budget. {note}"
        )
    note = f"The published curves are those of Harvey et al. {note}"
    levels = numbers["model"].map(_level).where(numbers["model"] != "bayes")
    headings = {"ours": "Ours", "published": "Published"}
    with drawing(outputs, numbers, 5.2, note=note) as figure:
        panels = figure.subplots(2, 2, sharex=True, sharey=True)
        for row, level in zip(panels, _LEVELS[:2], strict=True):
            for axes, (source, heading) in zip(row, headings.items(), strict=True):
                shown = (numbers["source"] == source) & (levels.isna() | (levels == level))
                draw_curves(axes, numbers[shown], x, "test_auroc", short=True)
                axes.set(title=f"{heading}: {level.lower()}", ylabel="Test AUROC")
                axes.label_outer()
        shared_legend(figure, 4)


def draw_gaps(
    outputs: Outputs, differences: StrPath, summary: StrPath, note: str, x: str, **sweep: Any
) -> None:
    """Every trained model's bootstrap interval along one sweep, averaged over seeds."""
    by_point = read_csv(differences).groupby(POINT, sort=False, as_index=False)
    means = by_point[["mean", "low", "high"]].mean()
    numbers = _sweep(means.merge(read_csv(summary)[[*POINT, "budget"]]), x, **sweep)
    _by_level(outputs, numbers, x, "mean", "Bayes AUROC minus the model’s", note)


def draw_handcrafted(
    outputs: Outputs, handcrafted: StrPath, models: Sequence[str], note: str
) -> None:
    """Figs B.1–B.3: a panel per R."""
    numbers = read_csv(handcrafted).query("model == 'bayes' or model in @models")
    blocks = sorted(numbers["r"].unique())
    width = min(PAGE_WIDTH, 1.6 + 2.4 * len(blocks))
    with drawing(outputs, numbers, 2.6, width, note) as figure:
        panels = figure.subplots(1, len(blocks), sharey=True, squeeze=False)[0]
        for axes, r in zip(panels, blocks, strict=True):
            draw_curves(axes, numbers[numbers["r"] == r], "delta", "test_auroc", short=True)
            axes.set_title(f"R = {r}")
        panels[0].set_ylabel("Handcrafted test AUROC")
        shared_legend(figure)


def draw_bootstrap(
    outputs: Outputs,
    draws: StrPath,
    differences: StrPath,
    run: dict[str, str | float],
    level: float,
    note: str,
    smoke: bool = False,
) -> None:
    """Fig. C.1: the draws of one run, given by its model, n, delta and seed."""
    key = pd.DataFrame([run])
    numbers = read_frame(draws, "draws")[0].merge(key)
    if smoke:
        draw_nothing(outputs, numbers[:0], note)
        return
    interval = read_csv(differences).merge(key).iloc[0]
    model = str(run["model"])
    with drawing(outputs, numbers, 2.9, PAGE_WIDTH * 0.6, note) as figure:
        axes = figure.subplots()
        colour = look(model)["color"]
        axes.hist(numbers["difference"].dropna(), bins=25, color=colour, edgecolor="white")
        low, high = interval["low"], interval["high"]
        span = f"{100 * level:g}% interval [{low:.3f}, {high:.3f}]"
        axes.axvline(interval["mean"], color="black", label=f"Mean {interval['mean']:.3f}")
        axes.axvspan(low, high, color=colour, alpha=0.15, linewidth=0, label=span, zorder=0)
        axes.axvline(0, color="black", linestyle="--", linewidth=1.1, label="No difference")
        axes.set_title(f"N = {run['n']}, Δ = {run['delta']:g}, seed {run['seed']}")
        axes.set(xlabel=f"Bayes AUROC minus that of {label_of(model)}", ylabel="Bootstrap draws")
        shared_legend(figure, 3)


def draw_examples(outputs: Outputs, examples: StrPath, note: str) -> None:
    """Fig. 2: each instance's distribution, turned on its side, and the value drawn from it."""
    numbers, z = read_csv(examples), np.linspace(-3, 3, 61)
    with drawing(outputs, numbers, 3.6, note=note) as figure:
        panels = figure.subplots(2, sharex=True, sharey=True)
        for label, axes in enumerate(panels):
            bag = numbers[numbers["label"] == label]
            for shifted, colour, name in ((0, NOTE_COLOUR, "μ"), (1, _SHIFTED, "μ + Δ")):
                part = bag[bag["shifted"] == shifted]
                for place, mean, sd in part[["instance", "mean", "sd"]].to_numpy():
                    density = place + 0.8 * np.exp(-(z**2) / 2)
                    axes.fill_betweenx(mean + sd * z, place, density, color=colour, alpha=0.3, lw=0)
                marker, text = "D" if shifted else "o", f"Drawn with mean {name}"
                axes.plot(part["instance"], part["value"], marker, color=colour, label=text)
            title = f"{('Negative', 'Positive')[label]} bag of {len(bag)} instances"
            axes.set(title=title, ylabel="Feature value")
            axes.grid(axis="x", visible=False)
        panels[1].set_xlabel("Instance, j")
        shared_legend(figure)
