"""Cohorts as a newcomer brings them: a folder of features, a table, and no other setting."""

import numpy as np
import pandas as pd
import torch

from bagbench.io.csv import read_csv
from tests.support.runs import run_in


def write_cohort(folder, bags, **columns):
    """CLAM's `.pt` files, which have no positions. Returns the cohort's part of a config."""
    ids = [f"s{index:03}" for index in range(len(bags))]
    (folder / "in").mkdir(parents=True)
    for name, bag in zip(ids, bags, strict=True):
        torch.save(torch.tensor(bag, dtype=torch.float32), folder / f"in/{name}.pt")
    pd.DataFrame({"slide_id": ids, **columns}).to_csv(folder / "labels.csv", index=False)
    return {"name": "c", "source": "features", "path": "in", "labels": "labels.csv"}


def write_instances(folder, bags, **columns):
    """The same as one table, which takes one job to import."""
    cohort = write_cohort(folder, bags, **columns)
    table = pd.DataFrame(np.concatenate(bags).astype(np.float32)).add_prefix("f")
    ids = [f"s{index:03}" for index, bag in enumerate(bags) for _ in bag]
    table.assign(slide_id=ids).to_csv(folder / "instances.csv", index=False)
    return cohort | {"path": "instances.csv"}


def shifted(labels, by, seed=0, width=4):
    """Bags of 6 instances, whose first feature is higher `by` so much for each unit of label."""
    bags = np.random.default_rng(seed).standard_normal((len(labels), 6, width))
    bags[:, :, 0] += by * np.asarray(labels)[:, None]
    return bags


def study(folder, cohort, *targets, **settings):
    """Run it, and return a reader of the cohort's tables."""
    config = {"slides": {"cohorts": [cohort], **settings}}
    run_in(folder, config, *(targets or ["slides/c/answer.csv"]))
    return lambda name: read_csv(folder / f"results/run/slides/c/{name}.csv", ["note"])
