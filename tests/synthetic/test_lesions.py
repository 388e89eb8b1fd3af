"""Scattered, diffuse and co-occurring lesions of several kinds, and offsets, by enumeration."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import toeplitz
from scipy.special import expit, logsumexp, softmax

from bagbench.bags.store import read_bags, write_bags
from bagbench.config.process import Process
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.scoring.posterior_match import MEASURES, match_maps
from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior, process_of
from bagbench.synthetic.generator import generate
from bagbench.synthetic.noise import shift_vector

PAIR = {"rule": "co_occurrence", "kinds": 2}
LESIONS = {
    "block": {},
    "kinds": {"kinds": 3},
    "scattered": {"lesion": "scattered"},
    "scattered kinds": {"lesion": "scattered", "kinds": 2},
    "diffuse": {"lesion": "diffuse", "kinds": 2},
    "two blocks": PAIR,
    "two of three": PAIR | {"kinds": 3},
    "two scattered": PAIR | {"lesion": "scattered"},
}
NOISES = {
    "plain": {},
    "heavy-tailed": {"dof": 3, "correlation": -0.5},
    "offset": {"offset": 1.5, "correlation": 0.6, "direction": "dense"},
}
BASE = {"m": 3, "r": 2, "s_low": 4, "s_high": 6, "q_pos": 0.3, "mu": 1, "sigma": 2}
GRIDS = {
    "kinds": {"kinds": 2, "s_low": 2, "s_high": 4},
    "scattered": {"lesion": "scattered", "s_low": 2, "s_high": 3},
    "diffuse": {"lesion": "diffuse"},
    "two blocks": PAIR | {"s_high": 5},
    "two scattered": PAIR | {"lesion": "scattered", "s_low": 3, "s_high": 3},
}
every_lesion = pytest.mark.parametrize("lesion", LESIONS.values(), ids=LESIONS)


def rows_of(bags):
    return np.split(np.arange(len(bags.features)), bags.starts[1:])


def shifts_of(data, delta):
    """Row 0 is for unshifted instances, and row k + 1 for kind k."""
    return np.array([np.zeros(data.m), *(shift_vector(data, delta, k) for k in range(data.kinds))])


def states(positions, data, label):
    """Every way to mark a bag's instances with 0 or their kind from 1 on, all equally likely."""
    (x, y), (width, height) = positions.T, positions.max(axis=0) + 1
    rows, index = data.r if data.layout == "grid" else 1, np.arange(len(x))
    if data.lesion == "diffuse":
        masks = [index >= 0]
    elif data.lesion == "scattered":
        masks = [np.isin(index, chosen) for chosen in combinations(index, rows * data.r)]
    else:
        corners = product(range(width - data.r + 1), range(height - rows + 1))
        masks = [(a <= x) & (x < a + data.r) & (b <= y) & (y < b + rows) for a, b in corners]
    kinds = range(1, data.kinds + 1)
    if data.rule == "presence":
        return np.array([k * mask for k in kinds for mask in masks] if label else [0 * index])
    pairs = [(a, b) for a, b in product(masks, masks) if not (a & b).any()]
    return np.array(
        [j * a + k * b for j, k in product(kinds, kinds) if (j != k) == label for a, b in pairs]
    )


def log_densities(residuals, data):
    """Of each (S, M) bag among the residuals."""
    size, correlation = residuals.shape[1], toeplitz(data.correlation ** np.arange(data.m))
    if data.dof is None:
        covariance = np.kron(data.sigma**2 * np.eye(size) + data.offset**2, correlation)
        flat = residuals.reshape(len(residuals), -1)
        return np.atleast_1d(stats.multivariate_normal(cov=covariance).logpdf(flat))
    innovations = residuals @ np.linalg.inv(data.sigma * np.linalg.cholesky(correlation)).T
    return stats.t(data.dof, scale=np.sqrt(1 - 2 / data.dof)).logpdf(innovations).sum(axis=(1, 2))


def assert_exact(data, delta):
    bags, shifts = generate(data, 6, delta, 21), shifts_of(data, delta)
    log_odds, posteriors = [], []
    for rows in rows_of(bags):
        residuals = bags.features[rows].astype(float) - data.mu
        marks = [states(bags.positions[rows], data, label) for label in (0, 1)]
        joint = [
            np.log(prior / len(ways)) + log_densities(residuals - shifts[ways], data)
            for prior, ways in zip((1 - data.q_pos, data.q_pos), marks, strict=True)
        ]
        log_odds.append(logsumexp(joint[1]) - logsumexp(joint[0]))
        posteriors.extend(softmax(np.concatenate(joint)) @ (np.concatenate(marks) > 0))
    np.testing.assert_allclose(bayes_log_odds(bags), log_odds, atol=1e-8)
    np.testing.assert_allclose(instance_posterior(bags), posteriors, rtol=1e-7, atol=1e-300)


@every_lesion
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
@pytest.mark.parametrize("delta", [-1.5, 80])
def test_estimators_agree_with_brute_force(lesion, noise, delta):
    assert_exact(Process(**BASE | lesion | noise), delta)


@pytest.mark.parametrize("lesion", GRIDS.values(), ids=GRIDS)
def test_estimators_agree_with_brute_force_on_grids(lesion):
    assert_exact(Process(**BASE | lesion | NOISES["offset"], layout="grid"), 2)


@pytest.mark.parametrize(
    "lesion",
    [*LESIONS.values(), PAIR | {"layout": "grid", "s_low": 4, "s_high": 4}],
    ids=[*LESIONS, "grid"],
)
def test_every_allowed_state_is_drawn_equally_often(lesion):
    data = Process(**BASE | {"s_low": 5, "s_high": 5, "q_pos": 0.5} | lesion)
    bags, plain = (generate(data, 1500, delta, 22) for delta in (3.0, 0.0))
    added, shifts = bags.features - plain.features, shifts_of(data, 3.0)
    marks = np.linalg.norm(added[:, None] - shifts, axis=2).argmin(axis=1)
    np.testing.assert_allclose(added, shifts[marks], atol=1e-5)
    assert np.array_equal(bags.instance_labels, marks > 0)
    for label in (0, 1):
        drawn = Counter(map(tuple, marks.reshape(len(bags), -1)[bags.labels == label]))
        allowed = Counter(map(tuple, states(bags.positions[: bags.sizes[0]], data, label)))
        assert drawn.keys() == allowed.keys()
        if len(allowed) > 1:
            expected = np.array(list(allowed.values())) * drawn.total() / allowed.total()
            assert stats.chisquare([drawn[state] for state in allowed], expected).pvalue > 1e-3


@pytest.mark.parametrize("name", ["kinds", "diffuse", "two blocks", "two scattered"])
def test_estimators_are_calibrated(name):
    bags = generate(Process(**BASE | LESIONS[name] | NOISES["offset"]), 2000, 2.0, 23)
    for truth, chances in (
        (bags.labels, expit(bayes_log_odds(bags))),
        (bags.instance_labels[bags.starts + 1], instance_posterior(bags)[bags.starts + 1]),
    ):
        for part in np.array_split(np.argsort(chances), 5):
            error = np.sqrt((chances[part] * (1 - chances[part])).sum())
            assert abs(truth[part].sum() - chances[part].sum()) < 4 * error + 1


def test_a_bag_shares_an_offset_with_the_stated_covariance():
    settings = BASE | {"correlation": 0.6}
    bags, plain = (generate(Process(**settings, offset=sd), 4000, 1.0, 24) for sd in (3, 0))
    added = bags.features - plain.features
    np.testing.assert_allclose(added, added[bags.starts].repeat(bags.sizes, axis=0), atol=1e-5)
    covariance = np.cov(added[bags.starts].T)
    np.testing.assert_allclose(covariance, 9 * toeplitz(0.6 ** np.arange(3)), atol=0.6)


def test_each_kind_has_its_own_direction():
    axes = shifts_of(Process(m=5, k=2, kinds=2), 3)[1:]
    assert axes.tolist() == [[3, 3, 0, 0, 0], [0, 0, 3, 3, 0]]
    dense = shifts_of(Process(k=2, kinds=3, direction="dense"), 3)[1:]
    np.testing.assert_allclose(dense @ dense.T / 18, np.eye(3), atol=0.12)


def test_a_diffuse_lesion_has_no_measures_within_a_bag():
    bags = generate(Process(m=1, lesion="diffuse", offset=0.5), 40, 1.0, 25)
    found = match_maps(bags, {"score": instance_posterior(bags)})["score"]
    assert found["instance_auroc"] > 0.8
    assert np.isnan([found[measure] for measure in MEASURES[1:]]).all()


def test_bags_store_the_settings_that_made_them(tmp_path):
    data = Process(**BASE | PAIR, lesion="scattered", offset=1)
    write_bags(tmp_path / "bags.parquet", generate(data, 2, 1.5, 26))
    assert process_of(read_bags(tmp_path / "bags.parquet")) == (data, 1.5)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"offset": 1, "dof": 3}, "no exact Bayes estimator. Remove `offset` or `dof`"),
        ({"offset": 1e4}, "within 1,000 sigma"),
        ({"kinds": 3, "k": 2, "m": 5}, "need 6 features"),
        ({"rule": "co_occurrence"}, "Set `kinds: 2`"),
        (PAIR | {"lesion": "diffuse"}, "no room for the second"),
        (PAIR | {"s_low": 5}, "Raise s_low from 5 to 6"),
        (PAIR | {"s_low": 4, "lesion": "scattered", "layout": "grid"}, "from 4 to 5"),
    ],
)
def test_a_combination_that_cannot_be_drawn_or_scored_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        check_config({"gap": {"generators": [{"name": "a", "data": data}]}})
