"""The figures of a cohort's report that its task names in `Task.figures`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from bagbench.io.atomic import StrPath
from bagbench.metrics import auroc
from bagbench.report.curves import shared_legend
from bagbench.report.style import GROUP_COLOURS, drawing, line_of, look
from bagbench.report.tables import with_interval
from bagbench.scoring.survival import by_patient
from bagbench.studies.own_cohort.figures import GUIDE, SQUARE, class_page, panels
from bagbench.studies.own_cohort.results import Results
from bagbench.tasks.survival import kaplan_meier

_RATES = np.linspace(0, 1, 201)
_BINS = 10


def draw_roc(outputs: Sequence[StrPath], **files: Any) -> None:
    from sklearn.metrics import roc_curve

    results, frames = Results(**files), []
    task, names = results.classes
    for model in results.ranking.index:
        runs = results.tests[results.tests["model"] == model].groupby(["fold", "seed"])
        answers = [(run["label"], task.outputs_in(run).reshape(len(run), -1)) for _, run in runs]
        for column, (index, name) in enumerate(names.items()):
            pairs = [(labels == index, logits[:, column]) for labels, logits in answers]
            curves = [np.interp(_RATES, *roc_curve(*pair)[:2]) for pair in pairs]
            columns = {"false_positive_rate": _RATES, "true_positive_rate": np.mean(curves, axis=0)}
            area = np.mean([auroc(*pair) for pair in pairs])
            frames.append(pd.DataFrame({"model": model, "class": name, "auroc": area, **columns}))
    numbers = pd.concat(frames)
    with drawing(outputs, numbers, *class_page(len(names))) as figure:
        for axes, name in zip(panels(figure, len(names)), names.values(), strict=True):
            axes.plot([0, 1], [0, 1], **GUIDE)
            for model, curve in numbers[numbers["class"] == name].groupby("model", sort=False):
                label = f"{results.label(str(model))}, {curve['auroc'].iloc[0]:.3f}"
                points = [0, *_RATES], [0, *curve["true_positive_rate"]]
                colour = look(str(model))["color"]
                axes.plot(*points, ls=line_of(str(model)), color=colour, linewidth=1, label=label)
            axes.set(title=f"{name} against the rest", **SQUARE)
            axes.set(xlabel="False positive rate", ylabel="True positive rate")
            axes.legend(
                loc="lower right", fontsize=6, title="AUROC", title_fontsize=6, frameon=True
            )


def draw_confusion(outputs: Sequence[StrPath], **files: Any) -> None:
    results = Results(**files)
    (task, _), tests = results.classes, results.tested_once()
    names, counts = list(task.names), np.zeros((len(task.names),) * 2, int)
    np.add.at(counts, (task.labels(tests), task.probabilities(tests).argmax(axis=1)), 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    cells = list(np.ndindex(counts.shape))
    rows = [(names[row], names[column], counts[row, column]) for row, column in cells]
    side = min(7, 1.6 + 0.5 * len(names))
    numbers = pd.DataFrame(rows, columns=["label", "predicted", "bags"])
    with drawing(outputs, numbers, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, "Blues", vmin=0, vmax=1)
        for cell in cells if len(names) <= 15 else ():
            text = f"{counts[cell]}\n{shares[cell]:.0%}"
            colour = "white" if shares[cell] > 0.55 else "black"
            axes.text(cell[1], cell[0], text, ha="center", va="center", color=colour, fontsize=7)
        axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 8 else 0)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Predicted", ylabel="True", title=results.chosen_label)
        axes.grid(visible=False)


def draw_calibration(outputs: Sequence[StrPath], **files: Any) -> None:
    from scipy.stats import binomtest

    results, rows = Results(**files), []
    (task, names), tests = results.classes, results.tested_once()
    for index, name in names.items():
        chances = task.probabilities(tests)[:, index]
        bags = pd.DataFrame({"chance": chances, "hit": task.labels(tests) == index})
        for _, group in bags.groupby(np.minimum(chances * _BINS // 1, _BINS - 1)):
            ends = binomtest(group["hit"].sum(), len(group)).proportion_ci(method="wilson")
            rows.append((name, len(group), *group.mean(), *ends))
    numbers = pd.DataFrame(rows, columns=["class", "bags", "predicted", "observed", "low", "high"])
    with drawing(outputs, numbers, *class_page(len(names))) as figure:
        for axes, name in zip(panels(figure, len(names)), names.values(), strict=True):
            bins, colour = numbers[numbers["class"] == name], GROUP_COLOURS[0]
            axes.plot([0, 1], [0, 1], **GUIDE)
            axes.vlines(bins["predicted"], bins["low"], bins["high"], colour, linewidth=0.8)
            area = 6 + 50 * bins["bags"] / len(tests)
            axes.scatter(bins["predicted"], bins["observed"], area, colour, zorder=3, clip_on=False)
            axes.set(title=f"{results.chosen_label}: {name}", **SQUARE)
            axes.set(xlabel="Predicted probability", ylabel="Observed share")


def draw_scatter(outputs: Sequence[StrPath], **files: Any) -> None:
    results = Results(**files)
    numbers = results.tested_once()[["slide_id", "case_id", "fold", "label", "predicted"]]
    note = "; ".join(
        f"{metric.name} {with_interval(results.answer[name], 'value')}"
        for name, metric in results.task.metrics.items()
    )
    with drawing(outputs, numbers, 3.3, 3.4, f"{note}.") as figure:
        axes, values = figure.subplots(), numbers[["label", "predicted"]].to_numpy()
        ends = values.min() - np.ptp(values) / 30, values.max() + np.ptp(values) / 30
        axes.plot(ends, ends, **GUIDE)
        axes.scatter(values[:, 0], values[:, 1], 9, GROUP_COLOURS[0], alpha=0.5, linewidths=0)
        axes.set(xlim=ends, ylim=ends, aspect="equal", title=results.chosen_label)
        axes.set(xlabel=f"True {results.facts.column}", ylabel=f"Predicted {results.facts.column}")


def draw_survival(outputs: Sequence[StrPath], **files: Any) -> None:
    results, frames = Results(**files), []
    patients = by_patient(results.tested_once())
    is_high = patients["over"] > 0
    groups = {"Low risk": patients[~is_high], "High risk": patients[is_high]}
    groups = {name: group for name, group in groups.items() if len(group)}
    for name, group in groups.items():
        columns = kaplan_meier(results.task.labels(group))
        frames.append(pd.DataFrame({"group": name, **columns}))
    # No log-rank test: it takes the groups as independent, and their fits share patients.
    score = with_interval(results.answer[results.task.primary], "value")
    title = f"{results.chosen_label}: {results.primary.name} {score}"
    with drawing(outputs, pd.concat(frames), 3.7, 4.8) as figure:
        axes, table = figure.subplots(2, height_ratios=[6, 1], sharex=True)
        last = patients["time"].max()
        ticks = [tick for tick in MaxNLocator(6).tick_values(0, last) if 0 <= tick <= last]
        for row, ((name, group), curve) in enumerate(zip(groups.items(), frames, strict=True)):
            colour, times = GROUP_COLOURS[row], [0, *curve["time"]]
            label = f"{name}: {group['label'].sum()} events in {len(group)} {results.facts.cases}"
            axes.step(times, [1, *curve["survival"]], where="post", color=colour, label=label)
            band = [1, *curve["low"]], [1, *curve["high"]]
            axes.fill_between(times, *band, step="post", color=colour, alpha=0.15, linewidth=0)
            censored = curve[curve["time"].isin(group.loc[group["label"] == 0, "time"])]
            axes.plot(censored["time"], censored["survival"], "|", color=colour, ms=3, mew=0.5)
            for tick in ticks:
                table.text(
                    tick, row, (group["time"] >= tick).sum(), ha="center", va="center", fontsize=7
                )
        axes.set(ylim=(0, 1.03), xticks=ticks, ylabel="Share without the event", title=title)
        axes.set_xlabel(f"Time ({results.facts.column})")
        axes.tick_params(labelbottom=True)
        table.set_yticks(range(len(groups)), list(groups))
        table.set_ylim(1.5, -0.5)
        table.set_title("Number at risk", loc="left", fontsize=7)
        table.tick_params(left=False, bottom=False, labelbottom=False)
        table.spines[:].set_visible(False)
        table.grid(visible=False)
        shared_legend(figure, 1)
