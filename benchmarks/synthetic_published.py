"""Test AUROC under the whole published protocol at one size, beside the published value.

python -m benchmarks.synthetic_published [MODEL ...] [--n 100]
"""

import argparse

import bagbench
from bagbench.studies.shifted_mean.results import Results
from bagbench.synthetic import generator, streams
from bagbench.training.device import claim_device


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["max_pred", "mean_pred", "smap_pred"])
    parser.add_argument("--n", type=int, default=100)
    args = parser.parse_args()
    claim_device("cpu", threads=1)
    data = bagbench.ShiftedMean()
    train = generator.training_bags(data, args.n, 2.0)
    val = generator.validation_bags(data, args.n, 2.0)
    test = generator.shared_test_bags(data, 1000, 2.0)
    published = Results.published().summary.set_index(["model", "n", "delta"])["test_auroc"]

    print("| Model | Ours | Published |\n| --- | --- | --- |")
    for name in args.models:
        model = bagbench.fit(name, train, val, seed=streams.model(0))
        ours = bagbench.auroc(test.labels, bagbench.predict(model, test))
        theirs = published.get((name, args.n, 2.0), float("nan"))
        print(f"| `{name}` | {ours:.3f} | {theirs:.3f} |", flush=True)


if __name__ == "__main__":
    main()
