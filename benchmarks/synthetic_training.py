"""Seconds per epoch, validation included: cells trained together, beside the plain reference.

python -m benchmarks.synthetic_training [MODEL ...] [--n 1000] [--threads 2]
"""

import argparse
import time

import torch
from sklearn.metrics import roc_auc_score

from bagbench.bags.batch import LoadedBags
from bagbench.config.synthetic import PAPER_MODELS, Grid, Sgd, ShiftedMean
from bagbench.models.registry import ModelSpec
from bagbench.synthetic.generator import training_bags, validation_bags
from bagbench.training import sgd
from bagbench.training.device import claim_device
from benchmarks import reference


def seconds_per_epoch(train_for, at_least):
    """Time whole runs, set-up included, of more and more epochs until one lasts long enough."""
    epochs = 1
    while True:
        start = time.perf_counter()
        train_for(epochs)
        elapsed = time.perf_counter() - start
        if elapsed >= at_least:
            return elapsed / epochs
        epochs = max(2 * epochs, int(1.2 * epochs * at_least / elapsed))


def train_reference(name, train, val, epochs):
    bags, held = (part.features.split(part.sizes.tolist()) for part in (train, val))
    labels = torch.tensor(train.labels, dtype=torch.float32)
    trainer = reference.Trainer(reference.build(name, train.width), lr=0.01, penalty=0.01)
    for epoch in sgd.epochs(len(bags), Sgd(epochs=epochs), torch.Generator()):
        seen = [trainer.step([bags[i] for i in batch], labels[batch]) for batch in epoch]
        roc_auc_score(train.labels[epoch.ravel()], torch.cat(seen))
        with torch.no_grad():
            roc_auc_score(val.labels, reference.logits(trainer.model.eval(), held))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=PAPER_MODELS)
    parser.add_argument("--n", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=3, help="shortest timed run")
    args = parser.parse_args()
    claim_device("cpu", args.threads)
    train, val = (
        LoadedBags.of(make(ShiftedMean(), args.n, 2.0)) for make in (training_bags, validation_bags)
    )
    train_reference("max_pred", train, val, 1)  # the first torch.optim optimiser is slow to start

    print("| Model | Cells | Ours, s | Reference, s per cell | Speed-up |")
    print("| --- | --- | --- | --- | --- |")
    for name in args.models:
        cells = Grid().cells()[:: 8 if name == "transmil" else 1]

        def ours(epochs, name=name, cells=cells):
            sgd.fit(ModelSpec(name), train, val, cells, Sgd(epochs=epochs), seed=0)

        fast = seconds_per_epoch(ours, args.seconds)
        plain = seconds_per_epoch(lambda e, n=name: train_reference(n, train, val, e), args.seconds)
        ratio = plain * len(cells) / fast
        print(f"| `{name}` | {len(cells)} | {fast:.3g} | {plain:.3g} | {ratio:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
