"""Paired differences between any two models of a synthetic study."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from bagbench.config.registry import Variant
from bagbench.io.csv import write_csv
from bagbench.scoring.predictions import write_predictions
from bagbench.scoring.synthetic_scores import compare, pairs, score
from bagbench.studies.ablation import exhibits, tables
from bagbench.tasks import TWO_CLASSES

BAGS, DRAWS, LEVEL = 80, 200, 0.9


def by_counting(labels, scores):
    signs = np.sign(scores[labels == 1][:, None] - scores[labels == 0])
    return (signs.mean() + 1) / 2


def test_the_interval_is_that_of_a_paired_bootstrap_by_brute_force(tmp_path):
    random = np.random.default_rng(1)
    labels, shared = np.arange(BAGS) % 2, random.normal(size=BAGS)
    runs, files, logits = [], [], {}
    for (model, signal), n, seed in product(
        {"bayes": 3, "a": 0.2, "b": 1.5}.items(), (8, 9), (0, 5)
    ):
        if (model, n) != ("b", 9):
            own = (signal * labels + shared + random.normal(0, 0.3, BAGS)).round(1)  # with ties
            runs.append({"model": model, "n": n, "delta": 2.0, "seed": seed, "budget": "full"})
            files.append(tmp_path / f"{len(files)}.parquet")
            bags = pd.DataFrame({"bag_id": np.arange(BAGS), "label": labels})
            write_predictions(files[-1], bags, own[:, None], {}, TWO_CLASSES)
            logits[model, n, seed] = own
    scores = score(runs, files)
    found = pairs(scores, compare(runs, files, DRAWS, LEVEL)[1], LEVEL)

    def leads(rows):
        ours, theirs = ([logits[model, 8, seed][rows] for seed in (0, 5)] for model in "ba")
        both = zip(ours, theirs, strict=True)
        return [by_counting(labels[rows], b) - by_counting(labels[rows], a) for b, a in both]

    random, whole = np.random.default_rng(0), leads(np.arange(BAGS))
    draws = [np.mean(leads(random.integers(BAGS, size=BAGS))) for _ in range(DRAWS)]
    low, high = np.percentile(draws, [5, 95])
    assert found[["model", "other", "n"]].to_numpy().tolist() == [["a", "b", 8], ["b", "a", 8]]
    assert found.iloc[1, 4:].tolist() == pytest.approx([np.mean(whole), low, high, *sorted(whole)])
    assert found.iloc[0, 4:7].tolist() == pytest.approx([-np.mean(whole), -high, -low])

    write_csv(tmp_path / "pairs.csv", found)
    for budget, verdict in (("full", "b"), ("smoke", "smoke run: too few steps to tell")):
        write_csv(tmp_path / "scores.csv", scores.assign(budget=budget))
        shown = tables.synthetic(tmp_path / "pairs.csv", tmp_path / "scores.csv", [("a", "b")])[1]
        assert shown[["Model", "Minus", "Ahead"]].to_numpy().tolist() == [["a", "b", verdict]]


def test_the_page_sets_a_variant_against_its_relatives_or_else_against_all():
    a, b, lone = Variant("a", "clam"), Variant("b", "clam"), Variant("lone", "dsmil")
    assert exhibits._pairs(["clam", "scan"]) == []
    assert exhibits._pairs([a, "scan", "clam", b]) == [("a", "clam"), ("b", "clam"), ("b", "a")]
    assert exhibits._pairs(["clam", lone, "scan"]) == [("lone", "clam"), ("lone", "scan")]
