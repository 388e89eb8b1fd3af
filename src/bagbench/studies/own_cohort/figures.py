"""The figures of a cohort's report that follow its training."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bagbench.io.atomic import StrPath
from bagbench.report.curves import mark_sizes, shared_legend
from bagbench.report.style import GROUP_COLOURS, NOTE_COLOUR, drawing, line_of, look
from bagbench.studies.own_cohort.results import Results

GUIDE: dict[str, Any] = {"color": NOTE_COLOUR, "linestyle": ":", "linewidth": 0.8}
SQUARE: dict[str, Any] = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "aspect": "equal"}
_ACROSS = 3


def _page_of(count: int, side: float) -> tuple[float, float]:
    """The height and width for so many panels and a legend."""
    return side * math.ceil(count / _ACROSS) + 0.4, max(3.2, side * min(count, _ACROSS))


def class_page(classes: int) -> tuple[float, float]:
    return _page_of(classes, 2.4 if classes > 1 else 3.0)


def panels(figure: Figure, count: int) -> list[Axes]:
    rows, columns = math.ceil(count / _ACROSS), min(count, _ACROSS)
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def draw_training(outputs: Sequence[StrPath], models: Sequence[str], **files: Any) -> None:
    results = Results(**files)
    numbers = results.of_models("training", models)
    parts = {"train_loss": "Training", "val_loss": "Validation"}
    with drawing(outputs, numbers, *_page_of(len(models), 2.1)) as figure:
        for axes, model in zip(panels(figure, len(models)), models, strict=True):
            for _, run in numbers[numbers["model"] == model].groupby(["fold", "seed"]):
                for (column, name), colour in zip(parts.items(), GROUP_COLOURS, strict=False):
                    axes.plot(
                        run["epoch"], run[column], color=colour, lw=0.8, alpha=0.8, label=name
                    )
                kept = run[run["best"]]
                axes.plot(kept["epoch"], kept["val_loss"], "ko", ms=2.5, label="Kept epoch")
            axes.set(title=results.label(model), xlabel="Epoch", ylabel="Loss")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        shared_legend(figure)


def draw_learning_curve(outputs: Sequence[StrPath], **files: Any) -> None:
    results = Results(**files)
    numbers, metric = results["learning_curve"], results.task.primary
    # The folds' whole training parts differ by a patient or two, and make one point.
    whole = numbers["size"] == numbers.groupby("fold")["size"].transform("max")
    sizes = np.where(whole, round(numbers["size"][whole].mean()), numbers["size"])
    with drawing(outputs, numbers, max(3.0, 0.45 * numbers["model"].nunique()), 4.4) as figure:
        axes = figure.subplots()
        for model, runs in numbers.assign(size=sizes).groupby("model", sort=False):
            means, style = runs.groupby("size")[metric].mean(), look(str(model))
            axes.plot(
                runs["size"], runs[metric], "o", color=style["color"], alpha=0.35, ms=2.5, mew=0
            )
            axes.plot(
                means.index, means, ls=line_of(str(model)), label=results.label(str(model)), **style
            )
        mark_sizes(axes, sorted(set(sizes)))
        axes.set(xlabel=f"Training {results.facts.cases}", ylabel=f"Test {results.primary.name}")
        shared_legend(figure, 3)
