"""Slide and patch AUROC of every slide model, on bags with planted lesions.

    python -m benchmarks.planted_lesions [--models clam ...] [--seeds 0 ...] [--keep rows.csv]

A bag is a 12 × 12 grid of 32 standard normal features, plus an offset of its own that stands for
the stain. In a positive bag, a rectangle of 2 to 4 patches a side is shifted along one dense
direction. The models are narrower and train faster than in the paper; all else is its protocol.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bagbench.bags.batch import LoadedBags, in_order
from bagbench.bags.store import Bags
from bagbench.config.registry import ModelSpec
from bagbench.config.slides import Adam
from bagbench.metrics import auroc
from bagbench.tasks import TWO_CLASSES
from bagbench.training.adam import fit
from bagbench.training.device import claim_device

SIDE, WIDTH, SHIFT, STAIN = 12, 32, 3.0, 0.1
TRAIN, VAL, TEST = 160, 40, 300
PROTOCOL, RATE = Adam(epochs=12), 1e-3
STRENGTHS = [0.0, 1e-12, 1e-6, 1e-4, 1e-3]

_GATED = {"embedding": 64, "hidden": 32}
MODELS = {  # options, and the values of the model's own grid axis
    "logistic": ({}, [{}]),
    "dsmil": ({}, [{}]),
    "clam": (_GATED, [{}]),
    "clam_t": (_GATED, [{"temperature": value} for value in (0.2, 0.5, 2.0, 5.0)]),
    "transmil_nystrom": ({"embedding": 32, "heads": 2, "landmarks": 16}, [{}]),
    "bayes_mil_vis": (_GATED, [{}]),
    "bayes_mil_sdpr": (_GATED, [{"attention_kl": value} for value in STRENGTHS]),
    "bayes_mil_apcrf": (_GATED, [{"attention_kl": value} for value in (0.0, 1e-3)]),
    "bayes_mil_crf": (_GATED, [{"attention_kl": 1e-3}]),
}


def planted_bags(count, direction, generator):
    labels = np.arange(count, dtype=np.int8) % 2
    tumour = np.zeros((count, SIDE, SIDE), dtype=np.int8)
    for bag in np.flatnonzero(labels):
        height, width = generator.integers(2, 5, size=2)
        top, left = generator.integers(SIDE - height + 1), generator.integers(SIDE - width + 1)
        tumour[bag, top : top + height, left : left + width] = 1
    features = generator.standard_normal((count, SIDE**2, WIDTH))
    features += STAIN * generator.standard_normal((count, 1, WIDTH))
    features += SHIFT * tumour.reshape(count, -1, 1) * direction
    rows, columns = np.divmod(np.arange(SIDE**2), SIDE)
    return Bags(
        ids=[str(bag) for bag in range(count)],
        sizes=np.full(count, SIDE**2),
        features=features.reshape(-1, WIDTH).astype(np.float32),
        positions=np.tile(np.stack([columns, rows], axis=1), (count, 1)),
        step=1,
        labels=labels,
        instance_labels=tumour.ravel(),
    )


def measure(name, cell, seed):
    generator = np.random.default_rng(seed)
    direction = generator.standard_normal(WIDTH)
    direction /= np.linalg.norm(direction)
    train, val, test = (planted_bags(count, direction, generator) for count in (TRAIN, VAL, TEST))
    spec = ModelSpec(name, MODELS[name][0])
    sources = LoadedBags.of(train), LoadedBags.of(val)
    model = fit(
        spec, *sources, [{"lr": RATE, **cell}], PROTOCOL, seed, task=TWO_CLASSES
    ).best_model()
    with torch.no_grad():
        outputs = [model(batch) for batch in in_order(LoadedBags.of(test))]
    scores = torch.cat([output.scores for output in outputs]).numpy()
    return {
        "slide_auroc": auroc(test.labels, torch.cat([output.logits for output in outputs])).item(),
        "patch_auroc": auroc(test.instance_labels, scores).item(),
        "on_negative_slides": scores[np.repeat(test.labels, test.sizes) == 0].mean(),
        "on_tumour": scores[test.instance_labels == 1].mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--keep", type=Path, help="a CSV of finished fits, to resume from")
    arguments = parser.parse_args()
    claim_device("cpu", threads=1)

    kept = arguments.keep
    rows = pd.read_csv(kept).to_dict("records") if kept and kept.exists() else []
    for name in arguments.models:
        for cell in MODELS[name][1]:
            label = " ".join([name, *(f"{axis}={value:g}" for axis, value in cell.items())])
            for seed in arguments.seeds:
                if not any(row["model"] == label and row["seed"] == seed for row in rows):
                    rows.append({"model": label, "seed": seed, **measure(name, cell, seed)})
                    if kept:
                        pd.DataFrame(rows).to_csv(kept, index=False)
    by_model = pd.DataFrame(rows).drop(columns="seed").groupby("model", sort=False)
    print(by_model.agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
