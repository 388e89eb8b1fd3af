"""The harder generators and their Bayes estimators, against densities written out in full."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import toeplitz
from scipy.special import expit, softmax

from bagbench.config.process import Process
from bagbench.metrics import auroc
from bagbench.synthetic import streams
from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior
from bagbench.synthetic.generator import generate
from bagbench.synthetic.noise import shift_vector

processes = st.builds(
    Process,
    r=st.integers(1, 3),
    k=st.integers(1, 3),
    m=st.integers(3, 4),
    s_low=st.just(3),
    s_high=st.integers(3, 4),
    q_pos=st.floats(0.1, 0.9),
    mu=st.floats(-3, 3),
    sigma=st.floats(0.5, 2),
    layout=st.sampled_from(["sequence", "grid"]),
    direction=st.sampled_from(["axes", "dense"]),
    correlation=st.sampled_from([0, 0.8, -0.5]),
    dof=st.sampled_from([None, 2.5, 5]),
)
DEPARTURES = {
    "dense": {"direction": "dense"},
    "correlated": {"correlation": 0.8},
    "heavy-tailed": {"dof": 3},
    "grid": {"layout": "grid", "r": 2, "s_low": 3, "s_high": 5},
    "all": {"direction": "dense", "correlation": 0.5, "dof": 4, "layout": "grid", "r": 2},
}


def log_density(residuals, data):
    covariance = data.sigma**2 * toeplitz(data.correlation ** np.arange(data.m))
    if data.dof is None:
        return stats.multivariate_normal(cov=covariance).logpdf(residuals).sum()
    innovations = np.linalg.solve(np.linalg.cholesky(covariance), residuals.T)
    return stats.t(data.dof, scale=np.sqrt(1 - 2 / data.dof)).logpdf(innovations).sum()


def blocks(positions, data):
    rows = data.r if data.layout == "grid" else 1
    (x, y), (width, height) = positions.T, positions.max(axis=0) + 1
    return [
        (left <= x) & (x < left + data.r) & (top <= y) & (y < top + rows)
        for left, top in product(range(width - data.r + 1), range(height - rows + 1))
    ]


@given(processes, st.sampled_from([-1.5, 0.5, 2]), st.integers(10, 1000))
def test_estimators_agree_with_brute_force(data, delta, stream):
    bags, shift = generate(data, 2, delta, stream), shift_vector(data, delta)
    log_odds, posteriors = [], []
    for rows in np.split(np.arange(len(bags.features)), bags.starts[1:]):
        residuals = bags.features[rows].astype(float) - data.mu
        masks = [np.zeros(len(rows), bool), *blocks(bags.positions[rows], data)]
        priors = [1 - data.q_pos] + [data.q_pos / (len(masks) - 1)] * (len(masks) - 1)
        joint = np.log(priors) + [log_density(residuals - np.outer(m, shift), data) for m in masks]
        log_odds.append(np.logaddexp.reduce(joint[1:]) - joint[0])
        posteriors.extend(softmax(joint) @ masks)
    np.testing.assert_allclose(bayes_log_odds(bags), log_odds, atol=1e-8)
    np.testing.assert_allclose(instance_posterior(bags), posteriors, rtol=1e-7)


@given(processes, st.integers(10, 1000))
def test_one_block_of_a_positive_bag_is_shifted(data, stream):
    bags, plain = generate(data, 5, -1.5, stream), generate(data, 5, 0.0, stream)
    shift = shift_vector(data, -1.5)
    assert np.linalg.norm(shift) == pytest.approx(1.5 * data.k**0.5)
    assert np.count_nonzero(shift) == (data.m if data.direction == "dense" else data.k)
    expected = np.outer(bags.instance_labels, shift)
    np.testing.assert_allclose(bags.features - plain.features, expected, atol=1e-4)
    for label, rows in zip(
        bags.labels, np.split(np.arange(len(expected)), bags.starts[1:]), strict=True
    ):
        marks = bags.instance_labels[rows]
        allowed = blocks(bags.positions[rows], data) if label else [np.zeros(len(rows))]
        assert any(np.array_equal(marks, block) for block in allowed)


@pytest.mark.parametrize("departure", DEPARTURES.values(), ids=DEPARTURES)
def test_estimators_are_calibrated(departure):
    settings = {"m": 4, "q_pos": 0.3, "mu": 1, "sigma": 2, "s_low": 4, "s_high": 6} | departure
    bags = generate(Process(**settings), 8000, 1.5, 11)
    for truth, chances in (
        (bags.labels, expit(bayes_log_odds(bags))),
        (bags.instance_labels, instance_posterior(bags)),
    ):
        for part in np.array_split(np.argsort(chances), 5):
            error = np.sqrt((chances[part] * (1 - chances[part])).sum())
            # Instances of one block come together, which up to doubles their standard error.
            allowed = (4 if truth is bags.labels else 8) * error
            assert abs(truth[part].sum() - chances[part].sum()) < allowed


def test_noise_has_the_stated_correlation_and_tails():
    features = generate(Process(m=4, correlation=0.8, sigma=2), 1000, 0.0, 12).features
    np.testing.assert_allclose(np.cov(features.T), 4 * toeplitz(0.8 ** np.arange(4)), atol=0.12)
    values = generate(Process(m=1, dof=3), 300, 0.0, 12).features.ravel()
    assert stats.kstest(values, stats.t(3, scale=3**-0.5).cdf).pvalue > 0.01
    assert stats.kstest(values, stats.norm.cdf).pvalue < 1e-9


def test_ceiling_of_localisation_on_the_shared_test_set():
    bags = generate(Process(), 1000, 2.0, streams.TEST)
    assert auroc(bags.instance_labels, instance_posterior(bags)) == pytest.approx(0.9885, abs=5e-5)
