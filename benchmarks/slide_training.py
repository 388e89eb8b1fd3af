"""A training step on one bag of 1,024 features: Bayes-MIL beside a plain version, and the baselines
beside torchmil's.

python -m benchmarks.slide_training [MODEL ...] [--patches 10000] [--threads 2]

The bag fills its grid, which is the best case for the plain version's dense convolution. torchmil's
CLAM has no dropout in its attention, and so does less than ours. The learning rate is zero, so
that every step is the same. With one thread, the times are processor time.
"""

import argparse
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torchmil.models import CLAM_SB, DSMIL, TransMIL

from bagbench.config.registry import ModelSpec
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training.adam import train_epoch
from bagbench.training.device import claim_device
from benchmarks import timing
from benchmarks.large_bag import MODELS, WIDTH, one_bag

ATTENTION_KL = 1e-6


class Noisy(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.log_alpha = nn.Parameter(torch.full((outputs, inputs), -4.0))

    def forward(self, x):
        variance = F.linear(x * x, self.log_alpha.exp() * self.weight**2)
        return super().forward(x) + (variance + 1e-12).sqrt() * torch.randn_like(variance)

    def kl(self):
        bend = 0.63576 * torch.sigmoid(-1.8732 - 1.48695 * self.log_alpha)
        return (bend + F.softplus(-self.log_alpha) / 2).sum()


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(WIDTH, 512), nn.ReLU(), nn.Dropout(0.25))
        self.layers = nn.ModuleList(Noisy(*s) for s in [(512, 256), (512, 256), (256, 2), (512, 1)])
        bell = torch.tensor([math.exp(-2), 1, math.exp(-2)])
        self.kernel = (bell.outer(bell) / bell.sum() ** 2)[None, None]

    def loss(self, features, positions):
        """For a positive slide."""
        signal, gate, attend, classifier = self.layers
        h = self.trunk(features)
        mean, log_variance = attend(signal(h).tanh() * gate(h).sigmoid()).T
        x, y = positions.T
        grid = torch.zeros(int(y.max()) + 1, int(x.max()) + 1).index_put((y, x), mean)
        mean = F.conv2d(grid[None], self.kernel, padding=1)[0, y, x]
        attention = (mean + (log_variance / 2).exp() * torch.randn_like(mean)).sigmoid()
        logit = classifier(attention @ h / attention.sum())
        kl = ((log_variance.exp() + mean**2) / math.exp(3) - 1 + 3 - log_variance).sum() / 2
        weight_kl = sum(layer.kl() for layer in self.layers)
        return -F.logsigmoid(logit).sum() + ATTENTION_KL * kl + 1e-8 * weight_kl


def other(name, bag):
    """What `name` is timed against: its title, its module, and a function that gives its loss."""
    if name == "bayes_mil_apcrf":
        plain = Plain()
        return "plain", plain, lambda: plain.loss(bag.features, bag.positions)
    embed = nn.Sequential(nn.Linear(WIDTH, 512), nn.ReLU(), nn.Dropout(0.25))
    peer = {
        "clam": lambda: CLAM_SB((WIDTH,), 256, k_sample=8, gated=True, feat_ext=embed),
        "dsmil": lambda: DSMIL((WIDTH,), 128, nonlinear_q=True),
        "transmil_nystrom": lambda: TransMIL(
            (WIDTH,), 512, n_heads=8, n_landmarks=256, dropout=0.1
        ),
    }[name]()
    inputs = torch.ones(1), bag.features[None]
    return "torchmil", peer, lambda: sum(peer.compute_loss(*inputs)[1].values())


def compare(name, bag):
    options = {"attention_kl": ATTENTION_KL} if name == "bayes_mil_apcrf" else {}
    model = build(ModelSpec(name, options), WIDTH, task=TWO_CLASSES)
    title, module, loss = other(name, bag)
    fused = torch.optim.Adam(model.parameters(), 0.0, fused=True)
    adam = torch.optim.Adam(module.parameters(), 0.0)

    def ours(steps):
        train_epoch(model, fused, bag, [np.array([0])] * steps, TWO_CLASSES)

    def theirs(steps):
        for _ in range(steps):
            adam.zero_grad()
            loss().backward()
            adam.step()

    ours(1)  # allocates the optimiser's state
    work = timing.gigaflop(theirs, 1)
    contenders = {"ours": ours, "theirs": theirs, "machine": timing.products}
    times = timing.in_turns(contenders, clock=timing.torch_clock())
    fast, slow, rate = times["ours"], times["theirs"], timing.product_rate(times["machine"])
    share = f"{work / slow / rate:.0%} of {rate:.0f}"
    gain = f"{slow / fast:.2f}×"
    timing.print_row(f"`{name}`", f"{fast:.3g}", title, f"{slow:.3g}", gain, share)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS, "transmil_nystrom"])
    parser.add_argument("--patches", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    claim_device("cpu", args.threads)
    bag = one_bag(args.patches)
    columns = ("Ours, s", "Beside", "Theirs, s", "Speed-up", "Their share of GFLOP/s")
    timing.print_row("Model", *columns, header=True)
    for name in args.models:
        compare(name, bag)


if __name__ == "__main__":
    main()
