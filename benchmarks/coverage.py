"""How often a cohort's intervals hold the truth, and how often noise is called a finding.

    python -m benchmarks.coverage [--runs 600] [--jobs 2] [--seed 0]

Simulated patients go through the workflow's own splits, choice of model and intervals. Eight ridge
regressions stand in for the models. docs/results/intervals.md has the table and the method.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bagbench.cohorts.splits import Member, Recipe
from bagbench.config.protocols import RECOMMENDED
from bagbench.config.registry import FLOOR
from bagbench.config.slides import Split
from bagbench.io.errors import InputError
from bagbench.scoring.answer import RUN, chosen_runs
from bagbench.scoring.resamples import Resamples
from bagbench.tasks import KINDS, TWO_CLASSES

TASKS = {"classes": TWO_CLASSES, **{kind: KINDS[kind]() for kind in ("regression", "survival")}}
HOSPITALS = {30: 10, 60: 10, 100: 12, 400: 20}  # by the number of patients
SIGNALS = {"none": 0.0, "weak": 0.6, "strong": 3.0}
WIDTH, POPULATION = 24, 2000
# Each stand-in has a model's name, its features and its penalty. All see some of the signal.
STAND_INS = {
    FLOOR: (np.arange(WIDTH), 1.0),
    "mean_emb": (np.arange(WIDTH), 0.1),
    "max_emb": (np.arange(12), 1.0),
    "abmil_emb": (np.arange(0, WIDTH, 2), 1.0),
    "abmil_pred": (np.arange(1, WIDTH, 2), 1.0),
    "clam": (np.arange(0, WIDTH, 3), 0.3),
    "dsmil": (np.arange(1, WIDTH, 3), 0.3),
    "auto": (np.arange(2, WIDTH, 3), 0.3),
}


@dataclass(frozen=True)
class Setting:
    task: str
    patients: int
    by: str  # patient, hospital, or one-class hospital
    signal: str


def draw(setting, patients, hospitals, generator):
    """Features, labels and hospitals. Half of the features show the trait behind the label.

    Hospitals differ in size, in their features' mean, in how plainly those show the trait, and in
    their labels' mean.
    """
    site = np.sort(generator.choice(hospitals, patients, p=generator.dirichlet([8] * hospitals)))
    trait, noise = generator.standard_normal((2, patients))
    if setting.by == "one-class hospital":  # as TCGA's lung cancers: even ones have one class
        is_positive = SIGNALS[setting.signal] * trait + noise > 0.3
        site = site // 2 * 2 + is_positive
    clarity, stain, lean = np.ones(hospitals), np.zeros((hospitals, WIDTH)), np.zeros(hospitals)
    if setting.by != "patient":
        clarity = generator.uniform(0.4, 1.6, hospitals)
        stain = generator.normal(0, 0.3, stain.shape)
    if setting.by == "hospital":
        lean = generator.normal(0, 0.3, hospitals)
    features = generator.standard_normal((patients, WIDTH)) + stain[site]
    features[:, :12] += (clarity[site] * trait)[:, None]
    cause = SIGNALS[setting.signal] * trait + lean[site]
    if setting.task == "classes":
        return features, (cause + noise > 0.3).astype(np.int8), site
    if setting.task == "regression":
        return features, cause + noise, site
    death, end = generator.exponential(np.exp(-cause)), generator.exponential(1.5, patients)
    return features, np.stack([np.minimum(death, end), death < end], axis=1), site


def fitted(task, features, labels):
    """(WIDTH, 8) the stand-ins' weights, by ridge regression on the task's residuals."""
    targets = labels
    if labels.ndim == 2:
        targets = labels[:, 1] - task.fitted(labels).targets(labels)[:, 0]
    centred, weights = features - features.mean(0), np.zeros((WIDTH, len(STAND_INS)))
    gram, moments = centred.T @ centred / len(labels), centred.T @ targets / len(labels)
    for index, (own, penalty) in enumerate(STAND_INS.values()):
        ridged = gram[np.ix_(own, own)] + penalty * np.eye(len(own))
        weights[own, index] = np.linalg.solve(ridged, moments[own])
    return weights


def cohort(setting, generator):
    """Its bags' table, features and labels, and its folds. One that cannot be split is redrawn."""
    task, k = TASKS[setting.task], RECOMMENDED["folds"]
    while True:
        features, labels, site = draw(
            setting, setting.patients, HOSPITALS[setting.patients], generator
        )
        ids = [f"p{index:03}" for index in range(setting.patients)]
        columns = (
            {"time": labels[:, 0], "label": labels[:, 1]} if labels.ndim == 2 else {"label": labels}
        )
        groups = ids if setting.by == "patient" else site.astype(str)
        table = pd.DataFrame({"slide_id": ids, "case_id": ids, "group": groups, **columns})
        members = [
            Member(*row) for row in table[["slide_id", "case_id", "group", "label"]].to_numpy()
        ]
        split = Split(**RECOMMENDED["split"])
        try:
            recipes = [Recipe("", split, i, k, task=task, ignores_names=True) for i in range(k)]
            return table, features, labels, [recipe.fold(members) for recipe in recipes]
        except InputError:
            continue


def run_once(setting, generator, population):
    """The headline and the floor, the true scores of both, and the interval of the lead."""
    task = TASKS[setting.task]
    table, features, labels, folds = cohort(setting, generator)
    score, weights, outputs, scores, rows = task.metrics[task.primary].function, {}, {}, [], []
    for fold, parts in enumerate(folds):
        at = {part: [int(m.slide_id[1:]) for m in members] for part, members in parts.items()}
        rows += [(fold, part, index) for part in at for index in at[part]]
        fits = fitted(task, features[at["train"]], labels[at["train"]])
        for model, own in zip(STAND_INS, fits.T, strict=True):
            weights[model, fold], outputs[model, fold] = own, features @ own
            held = labels[at["val"]], outputs[model, fold][at["val"]]
            scores.append((model, fold, 0, float(score(*held)), task.validation_loss(*held)))
    places = pd.DataFrame(rows, columns=["fold", "part", "row"])
    splits = places.join(table, on="row")
    resamples, tests = Resamples(splits, 500, 0.95), splits[splits["part"] == "test"].assign(seed=0)
    validated = pd.DataFrame(scores, columns=[*RUN, f"val_{task.primary}", "val_loss"])

    def judged(models):
        own = np.array([outputs[models[f], f][r] for f, r in tests[["fold", "row"]].to_numpy()])
        estimate = resamples.of_bags(task, task.primary, tests.assign(**task.answers(own[:, None])))
        if setting.signal == "none":
            return estimate, task.metrics[task.primary].chance
        return estimate, np.mean([population(weights[m, f]) for f, m in enumerate(models)])

    chosen, truth = judged(list(chosen_runs(validated, task)["model"]))
    floor, floor_truth = judged([FLOOR] * len(folds))
    lead = chosen.minus(floor)
    return {
        "value": chosen.value,
        "truth": truth,
        "covers": chosen.low <= truth <= chosen.high,
        "floor_covers": floor.low <= floor_truth <= floor.high,
        "lead_covers": lead["low"] <= truth - floor_truth <= lead["high"],
        "width": min(chosen.high - chosen.low, floor.high - floor.low),
        "above_chance": chosen.low > task.metrics[task.primary].chance,
        "ahead": lead["low"] > 0,
    }


def true_score(setting, generator):
    """A function of a model's weights: its score on new patients, each from a new hospital."""
    task = TASKS[setting.task]
    if setting.task != "survival":
        features, labels, _ = draw(setting, 5 * POPULATION, 5 * POPULATION, generator)
        return lambda weights: float(
            task.metrics[task.primary].function(labels, features @ weights)
        )
    # The C-index from random pairs, as all of them would take too long.
    (ours, first, _), (theirs, second, _) = (
        draw(setting, 20 * POPULATION, 20 * POPULATION, generator) for _ in range(2)
    )
    gaps = (ours - theirs)[(first[:, 1] == 1) & (first[:, 0] < second[:, 0])]
    return lambda weights: float((gaps @ weights > 0).mean())


def simulate(setting, runs, seed=0):
    """One row of the table."""
    generator = np.random.default_rng([seed, *repr(setting).encode()])
    population = true_score(setting, generator)
    with threadpool_limits(1):
        results = pd.DataFrame(run_once(setting, generator, population) for _ in range(runs))
    results = results.dropna(subset="value")
    return vars(setting) | results.mean().to_dict() | {"width": results["width"].min()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    settings = [Setting(*s) for s in product(TASKS, HOSPITALS, ("patient", "hospital"), SIGNALS)]
    settings += [
        Setting("classes", n, "one-class hospital", s) for n, s in product(HOSPITALS, SIGNALS)
    ]
    with ProcessPoolExecutor(asked.jobs) as pool:
        rows = pool.map(
            simulate, settings, *([value] * len(settings) for value in (asked.runs, asked.seed))
        )
        print(pd.DataFrame(rows).round(3).to_csv(index=False))


if __name__ == "__main__":
    main()
