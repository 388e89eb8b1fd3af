"""Rows of the gap benchmark in one process, without the workflow's files and start-up costs.

python -m benchmarks.gap GENERATOR ... [--n 400] [--models scan ...] [--seeds 0 ...]

The generators, budgets and random streams are those of presets/gap.yaml. `--disguise` changes the
bags in a way that should not matter to a model, or with `labels`, in a way that must.
"""

import argparse
import csv
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from bagbench.bags.batch import LoadedBags
from bagbench.config.root import check_config
from bagbench.metrics import auroc, ece
from bagbench.scoring.inference import infer_bags
from bagbench.scoring.localisation import patch_auroc_within
from bagbench.synthetic import generator, streams
from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior
from bagbench.tasks import TWO_CLASSES
from bagbench.training import sgd
from bagbench.training.device import claim_device

PRESET = Path(__file__).parents[1] / "presets" / "gap.yaml"


def disguised(bags, how, seed, is_test=False):
    source, width = np.random.default_rng(seed), bags.features.shape[1]
    if how == "shuffle":
        return replace(bags, features=bags.features.take(source.permutation(width), axis=1))
    if how == "rescale":
        scale, offset = 10 ** source.uniform(-2, 2, width), source.uniform(-100, 100, width)
        return replace(bags, features=bags.features * np.float32(scale) + np.float32(offset))
    if how == "labels" and not is_test:
        return replace(bags, labels=source.permutation(bags.labels))
    return bags


def located(bags, scores):
    """The instance AUROC over all bags, and its mean within the positive ones."""
    truths, maps = (np.split(values, bags.starts[1:]) for values in (bags.instance_labels, scores))
    return auroc(bags.instance_labels, scores), patch_auroc_within(maps, truths)(bags.labels)


def measure(study, n, models, seeds, disguise, device):
    data, delta = study.data, study.size_sweep.delta
    test = generator.shared_test_bags(data, study.n_test, delta)
    bayes = auroc(test.labels, bayes_log_odds(test))
    ceiling = located(test, instance_posterior(test))
    for seed in seeds:
        train, val = (
            LoadedBags.of(disguised(draw(data, n, delta, seed), disguise, seed))
            for draw in (generator.training_bags, generator.validation_bags)
        )
        for name in models:
            spec, settings, cells = vars(study.training(name)).values()
            start = time.process_time()
            result = sgd.fit(
                spec, train, val, cells, settings, streams.model(seed), task=TWO_CLASSES
            )
            seconds = time.process_time() - start
            shown = disguised(test, disguise, seed, is_test=True)
            logits, maps = infer_bags(result.best_model(), shown, device)
            ours = auroc(test.labels, logits)
            found = located(test, maps["score"]) if maps else [np.nan, np.nan]
            numbers = [bayes, ours, bayes - ours, ece(test.labels, logits), *ceiling, *found]
            yield [name, seed, *(f"{value:.5f}" for value in numbers), f"{seconds:.1f}"]


def main():
    gap = check_config(yaml.safe_load(PRESET.read_text(encoding="utf-8"))).gap
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generators", nargs="+", choices=[each.name for each in gap.generators])
    parser.add_argument("--n", type=int, nargs="+", default=[400])
    parser.add_argument("--models", nargs="+", default=["scan"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--disguise", choices=["shuffle", "rescale", "labels"])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    studies = {each.name: gap.study(each) for each in gap.generators}
    device = claim_device("cpu", args.threads)
    table = csv.writer(sys.stdout, lineterminator="\n")
    measures = ["bayes", "auroc", "gap", "ece", "instance_ceiling", "within_ceiling"]
    measures += ["instance_auroc", "within_auroc", "cpu_s"]
    table.writerow(["generator", "n", "disguise", "model", "seed", *measures])
    for name in args.generators:
        for n in args.n:
            for row in measure(studies[name], n, args.models, args.seeds, args.disguise, device):
                table.writerow([name, n, args.disguise, *row])
                sys.stdout.flush()


if __name__ == "__main__":
    main()
