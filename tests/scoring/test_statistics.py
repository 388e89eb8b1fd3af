import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from bagbench.metrics import auroc, nll
from bagbench.scoring.bootstrap import Interval, bootstrap


@given(st.integers(0, 10_000), st.integers(2, 40), st.sampled_from([0, 1, 6]))
def test_auroc_and_nll_agree_with_scikit_learn(seed, count, decimals):
    rng = np.random.default_rng(seed)
    labels = rng.permutation([0, 1, *rng.integers(0, 2, count - 2)])
    scores = rng.standard_normal((3, count)).round(decimals)  # rounding makes ties
    assert auroc(labels, scores) == pytest.approx([roc_auc_score(labels, s) for s in scores])
    assert nll(labels, scores) == pytest.approx([log_loss(labels, expit(s)) for s in scores])


def test_auroc_is_nan_where_it_is_undefined():
    assert np.isnan(auroc([1, 1], [0.1, 0.2]))
    np.testing.assert_equal(auroc([0, 1], [[0, np.nan], [-np.inf, np.inf]]), [np.nan, 1])


def test_the_paired_interval_agrees_with_scipy():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 300)
    good = labels + rng.standard_normal(300)
    worse = good + rng.standard_normal(300)
    draws = [
        bootstrap(lambda rows, s=scores: auroc(labels[rows], s[rows]), np.arange(300), 2000)
        for scores in (good, worse)
    ]
    ours = Interval.of(draws[0] - draws[1])
    theirs = stats.bootstrap(
        (labels, good, worse),
        lambda y, a, b, axis: auroc(y, a) - auroc(y, b),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=1,
    )
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval), abs=0.005)


def test_a_unit_is_drawn_with_all_its_rows():
    units = np.array(["b", "a", "b", "c", "b", "a"])
    counts = bootstrap(lambda rows: np.bincount(rows, minlength=6), units, 50)
    assert np.array_equal(counts[:, [0, 0, 1]], counts[:, [2, 4, 5]])
    assert (counts[:, [0, 1, 3]].sum(axis=1) == 3).all()
    assert counts.max() > 1
