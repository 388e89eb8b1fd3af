"""The methods paragraph of a cohort's report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from bagbench.config.slides import Adam
from bagbench.report.words import in_a_sentence, listed
from bagbench.studies.own_cohort.results import Results
from bagbench.tasks.base import Point


def methods(
    models: Sequence[str],
    about: Mapping[str, str],
    protocols: Sequence[Sequence[Any]],
    seeds: int,
    intervals: str,
    point: Point,
    has_subgroups: bool,
    **files: Any,
) -> list[str]:
    """`protocols` has lists of models, how they were trained, and their `Adam` settings."""
    results = Results(**files)
    task, facts, slides = results.task, results.facts, results["slides"]
    encoder = next(iter(slides["encoder"].dropna()), "")
    pooled = "all the slides of a patient" if facts.unit == "patient" else "one slide"
    pooled = f"one run of {facts.region}" if facts.region else pooled
    has_patches = slides["patches"].max() > 1
    kind, held = ("Patch features", "patches") if has_patches else ("Slide embeddings", "features")
    parts = (
        results["splits"].drop_duplicates(["fold", "part", "case_id"])["part"].value_counts(True)
    )
    training = results["splits"].query("part == 'train'").groupby("fold")
    sizes = training["case_id" if facts.unit == "patient" else "slide_id"].nunique()
    lines = [
        f"{kind} were {f'from {encoder}' if encoder else 'computed beforehand'}, and a bag held "
        f"the {held} of {pooled}.",
        f"The cohort was split ({facts.split}) into {parts['train']:.0%} training, "
        f"{parts['val']:.0%} validation and {parts['test']:.0%} test {facts.cases}.",
        f"We {'compared' if len(models) > 1 else 'fitted'} "
        f"{listed([results.label(model) for model in models])}.",
    ]
    lines += [f"{results.label(model)} {about[model]}." for model in models]
    for group, how, adam in protocols:
        names, budget = listed([results.label(m) for m in group]), _budget(Adam(**adam), sizes)
        lines.append(f"{names} minimised {task.objective}, {how} {budget}.")
    if task.has_classes and any(adam["balanced"] for *_, adam in protocols):
        lines.append(
            "Training drew every class equally often, so probabilities are for balanced classes."
        )
    if protocols:
        lines.append("In each fold, the validation loss chose the epoch and the hyperparameters.")
    if len(models) > 1:
        metric = in_a_sentence(results.primary.name)
        lines.append(f"Each fold's validation {metric} chose its model.")
    lines.append(
        f"Test scores are means over the folds{f' and {seeds} seeds' if seeds > 1 else ''}, with "
        f"{intervals} of the test {facts.groups}, which all models shared."
    )
    lines += [
        f"The {in_a_sentence(task.all_metrics[name].name)} rests on {row['folds_scored']} of the "
        f"{row['folds']} folds: in the rest, {row['note']}."
        for name, row in results.answer.items()
        if 0 < row["folds_scored"] < row["folds"]
    ]
    if facts.version < 3:
        lines.append("As archived, each single model's intervals are percentiles, by patient.")
    elif together := [
        metric.name
        for name, metric in task.all_metrics.items()
        if metric.pooled and name in results.answer
    ]:
        lines.append(f"All folds' test bags were pooled for: {', '.join(together)}.")
    lines.append(
        "The intervals allow for folds that share training data. Those of single models have no "
        "correction for the number of comparisons."
    )
    paragraphs = " ".join(lines), " ".join(_clinical(results, point, has_subgroups))
    return [facts.say(text) for text in paragraphs if text]


def _clinical(results: Results, point: Point, has_subgroups: bool) -> Iterator[str]:
    if "sensitivity" in results.answer:
        rule = "maximised Youden's index"
        for name, share in () if isinstance(point, str) else point.items():
            rule = f"reached a {name} of {share:g}"
        yield f"Each fold's threshold {rule} on its validation bags."
    if site := results.baselines.get("site"):
        yield f"We scored the site alone ({site['note']}) by a linear model, in the same folds."
        if "floor_by_site" not in results.baselines:
            yield "No fold tested a site that it had trained on."
        elif pd.notna((row := results.baselines["floor_by_site"])["value"]):
            yield f"The floor was also fitted in {row['note']}, and sites were resampled."
    if covariates := results.baselines.get("covariates"):
        yield (
            f"The clinical baseline was a linear model of {covariates['note']}, fitted in the same "
            "folds. A missing number counted as the training median, and missing values had an "
            "indicator, so no patient was dropped. To this we added the part of the image's score "
            "that the covariates did not explain, with a weight that validation chose."
        )
    if has_subgroups:
        yield "Subgroups were scored without fitting again, and measurements divided at the median."


def _budget(adam: Adam, sizes: Iterable[int]) -> str:
    """The longest budget of any fold, in words. `sizes` are the folds' numbers of training bags."""
    budget = adam.budget(min(sizes))
    text = f"for up to {budget.epochs} epochs"
    if max(budget.min_epochs, budget.patience) < budget.epochs:
        text += (
            f", stopping past epoch {budget.min_epochs} once {budget.patience} had brought no gain"
        )
    return text
