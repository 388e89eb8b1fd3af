"""How much longer ten times the bags take: an epoch of 32 cells, or a whole fit of `scan`.

python -m benchmarks.scaling [MODEL ...] [--n 384] [--threads 2]
"""

import argparse
from functools import partial

from bagbench.config.synthetic import Grid
from bagbench.training.device import claim_device
from benchmarks import timing
from benchmarks.synthetic_training import load, train_ours


def train(name, bags, repeats):
    if name != "scan":
        train_ours(name, Grid().cells(), *bags, epochs=repeats)
        return
    for _ in range(repeats):
        train_ours(name, [{}], *bags, epochs=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["max_pred", "smap_pred", "scan"])
    parser.add_argument("--n", type=int, default=384, help="by default, six whole batches")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    claim_device("cpu", args.threads)
    bags = {n: load(n) for n in (args.n, 10 * args.n)}
    timing.print_row("Model", *(f"N = {n}, s" for n in bags), "Ratio", header=True)
    for name in args.models:
        few, many = timing.in_turns({n: partial(train, name, bags[n]) for n in bags}).values()
        timing.print_row(f"`{name}`", f"{few:.3g}", f"{many:.3g}", f"{many / few:.1f}")


if __name__ == "__main__":
    main()
