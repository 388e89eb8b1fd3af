"""Bags in which a class, a number and a hazard are planted."""

import numpy as np
import pandas as pd

from bagbench.bags.store import Bags
from bagbench.tasks.classes import Classes
from bagbench.tasks.regression import Regression
from bagbench.tasks.survival import Survival
from tests.support.planted_lesions import STEP, WIDTH, write_each

TASKS = {"classes": Classes(("a", "b", "c")), "regression": Regression(), "survival": Survival()}
SIZE = 9
COLUMNS = {
    "classes": {"label": "Grade"},
    "regression": {"label": "Age"},
    "survival": {"time": "Months", "censored": "Alive"},
}


def planted(count, seed=0):
    """3 × 3 bags, and each one's labels by task. A bag's top row shows its class."""
    generator = np.random.default_rng(seed)
    classes, level = np.arange(count) % 3, generator.standard_normal(count)
    features = generator.standard_normal((count, SIZE, WIDTH), dtype=np.float32)
    features[np.arange(count), :3, classes] += 4
    features[:, :, 3] += 2 * level[:, None]
    death, end = generator.exponential(30 * np.exp(-2 * level)), generator.exponential(90, count)
    labels = {
        "classes": classes.astype(np.int8),
        "regression": 5000 + 1000 * level,
        "survival": np.stack([np.ceil(np.minimum(death, end)), death < end], axis=1),
    }
    places = np.tile(np.stack(np.divmod(np.arange(SIZE), 3)[::-1], axis=1) * STEP, (count, 1))
    ids = [f"s{index:03}" for index in range(count)]
    return Bags(ids, np.full(count, SIZE), features.reshape(-1, WIDTH), places, STEP), labels


def write_study(folder, patients=60):
    """A config that asks all three questions. Every fourth patient has two slides."""
    bags, labels = planted(patients)
    write_each(folder / "in", bags)
    times, events = labels["survival"].T
    table = pd.DataFrame({"File": bags.ids, "Who": [f"p{index}" for index in range(patients)]})
    table = table.assign(Grade=np.array(["I", "=II $", "तीन"])[labels["classes"]], Months=times)
    table = table.assign(Age=labels["regression"].round(), Alive=1 - events.astype(int))
    twice = table[::4].assign(File=table["File"][::4] + "b")
    write_each(folder / "in", bags, [f"{name}b" for name in bags.ids])
    for name in set(bags.ids) - set(table["File"][::4]):
        (folder / f"in/{name}b.parquet").unlink()
    table.loc[1, "Age"] = np.nan
    pd.concat([table, twice]).to_csv(folder / "clinical.csv", index=False)
    first = {"name": "grade", "source": "features", "path": "in", "labels": "clinical.csv"}
    ids = {"slide_id": "File", "case_id": "Who"}
    again = {"bags_of": "grade", "unit": "patient"}
    slides = {
        "cohorts": [
            {**first, "task": "classes", "columns": ids | COLUMNS["classes"]},
            {
                "name": "age",
                "bags_of": "grade",
                "task": "regression",
                "columns": COLUMNS["regression"],
            },
            {"name": "life", **again, "task": "survival", "columns": COLUMNS["survival"]},
            {"name": "pooled", **again},
        ],
        "models": ["logistic", "mean_pred"],
        "folds": 2,
        "split": {"kind": "kfold", "val": 0.15},
        "epochs": 8,
        "grid": {"lr": [0.02]},
        "bootstrap": {"draws": 20},
    }
    return {"name": "t", "slides": slides}
