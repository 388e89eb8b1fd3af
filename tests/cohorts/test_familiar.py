"""`unfamiliar` spares a cohort's own new bags, finds others, and stores no bag."""

import json

import numpy as np
import pandas as pd
import pytest

from bagbench.cohorts.familiar import familiar_region, remoteness
from bagbench.cohorts.seen import training_details


def draw(kind, count, mixing, generator):
    noise = generator.standard_normal((count, mixing.shape[1]))
    factors = generator.standard_normal((count, len(mixing))) @ mixing
    return {
        "independent": noise,
        "correlated": factors + 0.3 * noise,
        "sparse": np.maximum(factors - 3, 0),
        "bags of all sizes": noise / np.sqrt(generator.integers(2, 200, (count, 1))),
        "heavy tails": generator.standard_t(3, noise.shape),
    }[kind]


KINDS = ["independent", "correlated", "sparse", "bags of all sizes", "heavy tails"]
SIZES = [(4, 32), (8, 4), (10, 512), (20, 4), (30, 128), (120, 16)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("count", "width"), SIZES)
def test_few_of_a_cohorts_own_bags_are_flagged(kind, count, width):
    generator, shares = np.random.default_rng(count), []
    for _ in range(max(3, 120 // count)):
        means = draw(kind, count + 100, generator.standard_normal((8, width)), generator)
        region = familiar_region(means[:count], np.arange(count))
        shares.append(np.mean(remoteness(region, means[count:]) > 1))
    is_unseen = (kind, count, width) == ("sparse", 8, 4)  # a feature may be 0 in all eight
    assert np.mean(shares) <= (1 / (count + 1) if is_unseen else 0.05)


def test_the_cut_allows_for_new_hospitals():
    generator, sites = np.random.default_rng(0), np.arange(400) // 20
    means = generator.standard_normal((400, 64)) + generator.standard_normal((20, 64))[sites]
    by_site, by_bag = (familiar_region(means[:200], g[:200]) for g in (sites, np.arange(400)))
    assert np.mean(remoteness(by_site, means[200:]) > 1) <= 0.05
    assert np.mean(remoteness(by_bag, means[200:]) > 1) > 0.5


def test_bags_that_break_the_correlations_are_flagged_in_any_units():
    generator = np.random.default_rng(0)
    means = draw("correlated", 300, generator.standard_normal((8, 64)), generator)
    others = generator.permuted(means[200:], axis=0)  # each feature alone looks as it did
    scale, offset = 10 ** generator.uniform(-4, 4, 64), generator.uniform(-100, 100, 64)
    plain = remoteness(familiar_region(means[:200], np.arange(200)), others)
    stored = json.dumps(familiar_region((means[:200] + offset) * scale, np.arange(200)))
    assert (plain > 1).all()
    assert remoteness(json.loads(stored), (others + offset) * scale) == pytest.approx(plain, 1e-3)


@pytest.mark.parametrize("count", [10, 40, 200])
def test_no_axis_is_one_odd_bag(count):
    means = np.random.default_rng(count).standard_normal((count, 512))
    means[0] *= 3
    region = familiar_region(means, np.arange(count))
    rows = (means - region["centre"]) / region["scale"]
    basis = np.linalg.qr(np.reshape(region["axes"], (-1, 512)).T)[0]
    assert (np.square(rows @ basis).sum(1) / np.square(rows).sum(1)).max() < 0.7


def test_only_the_used_bags_count_and_too_few_give_nothing():
    ids = [f"s{index:02}" for index in range(20)]
    slides = pd.DataFrame({"slide_id": ids, "case_id": np.arange(20) // 2})
    means = np.random.default_rng(0).standard_normal((20, 3))
    described = pd.DataFrame({"slide_id": ids, "digests": "", "size": [1, 3] * 10})
    described = described.assign(mean=list(means)), {"moments": {}}
    region = training_details(described, slides[:16], "patient")["familiar"]
    assert region["centre"] == pytest.approx(np.average(means[:16], 0, [1, 3] * 8), abs=1e-6)
    assert training_details(described, slides[:6], "patient")["familiar"] is None
