"""The figures that say whom a model helps: precision, net benefit and subgroups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.metrics import net_benefit
from bagbench.report.style import GROUP_COLOURS, NOTE_COLOUR, drawing
from bagbench.report.tables import with_interval
from bagbench.studies.own_cohort.figures import GUIDE, SQUARE, class_page, panels
from bagbench.studies.own_cohort.results import Results

_THRESHOLDS = np.arange(1, 100) / 100


def draw_precision(outputs: Sequence[StrPath], **files: Any) -> None:
    from sklearn.metrics import precision_recall_curve

    results, frames = Results(**files), []
    (task, names), tests = results.classes, results.tested_once()
    labels, chances = task.labels(tests), task.probabilities(tests)
    for index, name in names.items():
        precision, recall, _ = precision_recall_curve(labels == index, chances[:, index])
        curve = {"recall": recall, "precision": precision, "prevalence": np.mean(labels == index)}
        frames.append(pd.DataFrame({"class": name, **curve}))
    area = f"{task.all_metrics['auprc'].name} {with_interval(results.answer['auprc'], 'value')}."
    with drawing(outputs, pd.concat(frames), *class_page(len(names)), area) as figure:
        for axes, name, own in zip(panels(figure, len(names)), names.values(), frames, strict=True):
            axes.axhline(own["prevalence"].iloc[0], **GUIDE)
            axes.step(own["recall"], own["precision"], where="post", color=GROUP_COLOURS[0], lw=1)
            if "ppv" in results.answer:
                axes.plot(*(results.answer[m]["value"] for m in ("sensitivity", "ppv")), "ko")
            axes.set(title=f"{results.chosen_label}: {name}", **SQUARE)
            axes.set(xlabel="Recall (sensitivity)", ylabel="Precision (PPV)")


def draw_decision(outputs: Sequence[StrPath], **files: Any) -> None:
    results, frames = Results(**files), []
    (task, names), tests = results.classes, results.tested_once()
    for index, name in names.items():
        truth, chances = task.labels(tests) == index, task.probabilities(tests)[:, index]
        curves = {"model": chances, "all": np.ones(len(truth))}
        benefits = {key: net_benefit(truth, own, _THRESHOLDS) for key, own in curves.items()}
        frames.append(pd.DataFrame({"class": name, "threshold": _THRESHOLDS, **benefits}))
    with drawing(outputs, pd.concat(frames), *class_page(len(names))) as figure:
        for axes, name, own in zip(panels(figure, len(names)), names.values(), frames, strict=True):
            axes.plot(_THRESHOLDS, own["model"], color=GROUP_COLOURS[0], label="By the model")
            axes.plot(_THRESHOLDS, own["all"], color=GROUP_COLOURS[1], lw=1, label="On all")
            axes.axhline(0, **GUIDE, label="On none")
            top = max(own["all"].max(), 0.01)
            axes.set(
                title=f"{results.chosen_label}: {name}", xlim=(0, 1), ylim=(-top / 4, 1.1 * top)
            )
            axes.set(xlabel="Probability at which to act", ylabel="Net benefit")
            axes.legend(loc="lower left", fontsize=6, frameon=True)


def draw_subgroups(outputs: Sequence[StrPath], **files: Any) -> None:
    results = Results(**files)
    numbers = results["subgroups"].query("metric == @results.task.primary")
    whole, cases = results.answer[results.task.primary], results.facts.cases
    rows: list[tuple[str, Any]] = [("All", whole)]
    for column, own in numbers.groupby("column", sort=False):
        rows.append((str(column), None))
        rows += [(f"{r['level']}, {r['patients']} {cases}", r) for r in own.to_dict("records")]
    with drawing(outputs, numbers, 0.7 + 0.2 * len(rows), 6) as figure:
        axes, places = figure.subplots(), range(len(rows))
        axes.axvline(results.primary.chance or 0, **GUIDE)
        axes.axvline(whole["value"], color=NOTE_COLOUR, linewidth=0.6)
        for place, (_, row) in enumerate(rows):
            if row:
                axes.hlines(place, row["low"], row["high"], GROUP_COLOURS[0], linewidth=1)
                axes.plot(row["value"], place, "s" if place else "D", color=GROUP_COLOURS[0])
        axes.set_yticks(places, [name for name, _ in rows])
        for label, (_, row) in zip(axes.get_yticklabels(), rows, strict=True):
            label.set_fontweight("normal" if row else "bold")
        scores = [(with_interval(row, "value") or "no score") if row else "" for _, row in rows]
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(places, scores)
        beside.spines[:].set_visible(False)
        for side in (axes, beside):
            side.tick_params(axis="y", length=0)
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Test {results.primary.name}")
        axes.grid(visible=False, axis="y")
