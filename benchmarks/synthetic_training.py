"""Seconds per epoch, validation included: ours, the plain reference and torchmil.

python -m benchmarks.synthetic_training [MODEL ...] [--n 1000] [--threads 1]
"""

import argparse
from functools import partial
from unittest import mock

import torch
from sklearn.metrics import roc_auc_score

from bagbench.bags.batch import LoadedBags
from bagbench.config.registry import ModelSpec
from bagbench.config.synthetic import PAPER_MODELS, Grid, Sgd, ShiftedMean
from bagbench.synthetic.generator import training_bags, validation_bags
from bagbench.tasks import TWO_CLASSES
from bagbench.training import fused, sgd
from bagbench.training.device import claim_device
from benchmarks import reference, timing, torchmil_peer

CELL = {"lr": 0.01, "penalty": 0.01}
# How often a step multiplies all its instances by the classifier's weights.
PRODUCTS = {"max_pred": 1, "abmil_pred": 2, "smap_pred": 2, "abmil_conv_pred": 2}
POOLED = ("mean_pred", "mean_emb", "max_emb")


def load(n):
    return [LoadedBags.of(make(ShiftedMean(), n, 2.0)) for make in (training_bags, validation_bags)]


def train_ours(name, cells, train, val, epochs):
    sgd.fit(ModelSpec(name), train, val, cells, Sgd(epochs=epochs), seed=0, task=TWO_CLASSES)


def train_by_autograd(*arguments):
    with mock.patch.object(fused, "covers", return_value=False):
        train_ours(*arguments)


def gigaflop(name, cells, train, val):
    """An epoch's products. For a compiled model, only those of the classifier count."""
    if name not in PRODUCTS:
        return len(cells) * timing.gigaflop(train_by_autograd, name, cells[:1], train, val, 1)
    bags = Sgd().steps_per_epoch(len(train.sizes)) * min(len(train.sizes), Sgd().batch_size)
    instances = PRODUCTS[name] * bags * train.sizes.mean() + val.sizes.sum()
    return 2 * instances * train.width * len(cells) / 1e9


def train_reference(name, train, val, epochs):
    trainer = reference.Trainer(reference.build(name, train.width), **CELL)
    run(trainer, lambda bags: reference.logits(trainer.model.eval(), bags), train, val, epochs)


def train_torchmil(name, train, val, epochs):
    trainer = torchmil_peer.Trainer(name, train.width, **CELL)
    run(trainer, trainer.predict, train, val, epochs)


def run(trainer, predict, train, val, epochs):
    bags, held = (part.features.split(part.sizes.tolist()) for part in (train, val))
    labels = torch.tensor(train.labels, dtype=torch.float32)
    for epoch in sgd.epochs(len(bags), Sgd(epochs=epochs), torch.Generator()):
        seen = [trainer.step([bags[i] for i in batch], labels[batch]) for batch in epoch]
        roc_auc_score(train.labels[epoch.ravel()], torch.cat(seen))
        with torch.no_grad():
            roc_auc_score(val.labels, predict(held))


def compare(name, train, val):
    cells = Grid().cells()[:: 8 if name == "transmil" else 1]
    contenders = {
        "ours": partial(train_ours, name, cells, train, val),
        "reference": partial(train_reference, name, train, val),
        "machine": timing.products,
    }
    if name in torchmil_peer.MODELS:
        contenders["torchmil"] = partial(train_torchmil, name, train, val)
    if name in (*PRODUCTS, *POOLED):
        contenders["autograd"] = partial(train_by_autograd, name, cells, train, val)
        contenders["ours"](1)  # compiles, or loads what was compiled
    times = timing.in_turns(contenders)
    ours, rate = times["ours"], timing.product_rate(times["machine"])
    others = [
        f"{times[other]:.3g} | {times[other] * count / ours:.1f}×" if other in times else " | "
        for other, count in (("autograd", 1), ("reference", len(cells)), ("torchmil", len(cells)))
    ]
    share = f"{gigaflop(name, cells, train, val) / ours / rate:.0%} of {rate:.0f}"
    target = "40% of the peak" * (name in PRODUCTS) + "3× autograd" * (name in POOLED)
    row = f"`{name}`", len(cells), f"{ours:.3g}", *others, share * (name not in POOLED), target
    timing.print_row(*row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*PAPER_MODELS, "abmil_conv_pred"])
    parser.add_argument("--n", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    claim_device("cpu", args.threads)
    train, val = load(args.n)
    train_reference("max_pred", train, val, 1)  # the first torch.optim optimiser is slow to start

    others = ("By autograd, s", "Reference, s a cell", "torchmil, s a cell")
    titles = [title for other in others for title in (other, "Speed-up")]
    timing.print_row("Model", "Cells", "Ours, s", *titles, "Of peak GFLOP/s", "Target", header=True)
    for name in args.models:
        compare(name, train, val)


if __name__ == "__main__":
    main()
