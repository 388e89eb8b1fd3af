"""How often the clinical statistics make a claim, on simulated cohorts whose truth is known.

    python -m benchmarks.clinical_claims [--runs 200]

A ridge regression stands in for the model, in the workflow's own folds. docs/results/intervals.md
has the table.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bagbench.cohorts.splits import Member, Recipe
from bagbench.config.protocols import RECOMMENDED
from bagbench.config.slides import Split
from bagbench.scoring.answer import with_thresholds
from bagbench.scoring.baselines import Baselines
from bagbench.scoring.resamples import Resamples
from bagbench.scoring.survival import hazard_ratios
from benchmarks.coverage import TASKS, WIDTH, fitted

IMAGES = {"noise": (0, 0), "the covariate": (1, 0), "something new": (0, 1)}


def draw(task, count, image, generator):
    """The label follows a covariate and a hidden trait alike. Half of the features show `image`."""
    causes = generator.standard_normal((count, 2))
    features = generator.standard_normal((count, WIDTH))
    features[:, :12] += (causes @ IMAGES[image])[:, None]
    cause = causes.sum(axis=1)
    if task.has_classes:
        labels = {"label": (cause + generator.logistic(size=count) > 1).astype(int)}
    else:
        death, end = generator.exponential(np.exp(-cause)), generator.exponential(1, count)
        labels = {"time": np.minimum(death, end), "label": (death < end).astype(int)}
    ids = [str(index) for index in range(count)]
    table = pd.DataFrame({"slide_id": ids, "case_id": ids, "group": ids, **labels})
    stage = generator.choice(list("abc"), count)  # which says nothing
    return table, features, pd.DataFrame({"age": causes[:, 0], "stage": stage}, ids)


def run_once(task, count, image, generator, population):
    table, features, known = draw(task, count, image, generator)
    members = [Member(*row) for row in table[["slide_id", "case_id", "group", "label"]].to_numpy()]
    folds, weights = [], []
    for fold in range(k := RECOMMENDED["folds"]):
        parts = Recipe("", Split(**RECOMMENDED["split"]), fold, k, task=task).fold(members)
        part = table["slide_id"].map({m.slide_id: p for p, own in parts.items() for m in own})
        train = (part == "train").to_numpy()
        weights.append(4 * fitted(task, features[train], task.labels(table)[train])[:, 0])
        answers = task.answers(features @ weights[-1][:, None])
        folds.append(table.assign(model="m", fold=fold, seed=0, part=part, **answers))
    splits = pd.concat(folds, ignore_index=True)
    predictions = with_thresholds(task, splits[splits["part"] != "train"], "youden")
    baselines, resamples = (
        Baselines(task, splits, "case_id", 200, 0.95),
        Resamples(splits, 200, 0.95),
    )
    alone = baselines.alone(known)
    gain = next(baselines.rows("", baselines.with_image(known, alone, predictions), {"": alone}))
    found = {"gain": gain["difference"], "adds": gain["difference_low"] > 0}
    tests = predictions[predictions["part"] == "test"]
    if not task.has_classes:
        ratio = hazard_ratios(tests, known, resamples).iloc[0]
        return found | {"adjusted_ratio_above_1": ratio["adjusted_low"] > 1}
    thresholds = tests.groupby("fold")["threshold"].first().to_numpy()
    calls = population[1] @ np.transpose(weights) > thresholds
    sensitivity = resamples.of_bags(task, "sensitivity", tests)
    truth = calls[population[0]["label"] == 1].mean()
    return found | {"sensitivity_covered": sensitivity.low <= truth <= sensitivity.high}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, rows = parser.parse_args().runs, []
    for name, count, image in product(("classes", "survival"), (100, 400), IMAGES):
        task, generator = TASKS[name], np.random.default_rng(len(rows))
        population = draw(task, 20_000, image, generator)
        with threadpool_limits(1):
            found = [run_once(task, count, image, generator, population) for _ in range(runs)]
        rows.append({"task": name, "patients": count, "image": image, **pd.DataFrame(found).mean()})
    print(pd.DataFrame(rows).round(3).to_csv(index=False))


if __name__ == "__main__":
    main()
