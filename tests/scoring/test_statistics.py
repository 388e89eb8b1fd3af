import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from bagbench.metrics import auroc, nll
from bagbench.scoring.bootstrap import percentile_interval, resampled_auroc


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
    gaps = resampled_auroc(labels, good, 2000) - resampled_auroc(labels, worse, 2000)
    _, *ours = percentile_interval(gaps, 0.95)
    theirs = stats.bootstrap(
        (labels, good, worse),
        lambda y, a, b, axis: auroc(y, a) - auroc(y, b),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=1,
    )
    assert ours == pytest.approx(list(theirs.confidence_interval), abs=0.005)


def test_an_interval_that_is_not_defined_stays_so():
    assert np.isnan(percentile_interval(np.array([np.nan]), 0.95)).all()
