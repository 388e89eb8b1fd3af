"""How often the finding of `auto` is right, on planted signals and on none.

    python -m benchmarks.auto_findings [--fits 20] [--stream 30000]

A finding is wrong if any of its sentences is false of the process. It is right if none is, and it
says where the signal lies. Otherwise it is silent on that.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

import bagbench
from bagbench.models.auto.finding import Claim
from bagbench.training.device import claim_device
from benchmarks import timing

LESION = {Claim.LOCAL, Claim.COMPACT}
GRID = {"layout": "grid", "r": 2, "s_low": 6, "s_high": 10}
# The process, its shift, and what is true of it.
SIGNALS = {
    "A run of 3": ({}, 2, LESION),
    "2 × 2, dense": (GRID | {"direction": "dense"}, 2, LESION),
    "A run, with offsets": ({"offset": 1, "direction": "dense"}, 2.5, LESION),
    "A quarter of the bag": ({"r": 8, "offset": 0.5}, 1.5, LESION),
    "Scattered": ({"lesion": "scattered"}, 2.5, {Claim.LOCAL, Claim.SCATTERED}),
    "Diffuse": ({"lesion": "diffuse", "offset": 0.5}, 1.2, {Claim.DIFFUSE}),
    "Three kinds": ({"kinds": 3}, 2.5, LESION | {Claim.KINDS}),
    "Two kinds together": ({"kinds": 2, "rule": "co_occurrence"}, 2.5, {Claim.TOGETHER}),
}
# The process and the bags. Their labels are shuffled.
NOISE = {
    "None, 30 bags": ({}, 30),
    "None, 100 bags": ({}, 100),
    "None, with offsets": ({"offset": 1, "correlation": 0.8}, 60),
    "None, on a grid": (GRID, 60),
}


def fitted(settings, n, delta, stream, shuffled=False):
    bags = bagbench.generate(bagbench.Process(m=32, **settings), n, delta, stream)
    if shuffled:
        bags = replace(bags, labels=np.random.default_rng(stream).permutation(bags.labels))
    return bagbench.fit("auto", bags, bags).best_model().network


def verdict(model, truths):
    claims = set(model.claims.tolist()) - {Claim.SIGNAL}
    if not claims <= truths or model.holders[:1].any():  # no negative bag holds the lesion
        return "wrong"
    return "right" if claims else "silent"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=20)
    parser.add_argument("--stream", type=int, default=30000)
    args = parser.parse_args()
    claim_device("cpu", 1)
    streams = range(args.stream, args.stream + args.fits)
    timing.print_row("Signal", "Right", "Silent", "Wrong", header=True)
    for name, (settings, delta, truths) in SIGNALS.items():
        counts = Counter(verdict(fitted(settings, 100, delta, s), truths) for s in streams)
        timing.print_row(name, counts["right"], counts["silent"], counts["wrong"])
    for name, (settings, n) in NOISE.items():
        named = sum(len(fitted(settings, n, 2, s, shuffled=True).claims) > 0 for s in streams)
        timing.print_row(name, args.fits - named, "", named)


if __name__ == "__main__":
    main()
