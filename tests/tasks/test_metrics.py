"""Each task's metrics and losses against scikit-learn, scikit-survival and brute force."""

from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit, softmax
from scipy.stats import rankdata
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator, nelson_aalen_estimator
from sksurv.util import Surv

from bagbench import metrics
from bagbench.tasks import TWO_CLASSES
from bagbench.tasks.survival import kaplan_meier
from tests.scoring.test_slide_scores import scored, store, summarise
from tests.support.planted_tasks import TASKS, planted

SEEDS = st.integers(0, 1000)


def values(task, labels, outputs):
    return {name: float(m.function(labels, outputs)) for name, m in TASKS[task].metrics.items()}


@given(SEEDS, st.integers(3, 6))
def test_classes_with_ties(seed, count):
    generator = np.random.default_rng(seed)
    labels = np.append(np.arange(count), generator.integers(count, size=20))
    logits = generator.normal(size=(8, count))[generator.integers(8, size=len(labels))]
    chances, guesses = softmax(logits, axis=1), logits.argmax(axis=1)
    bins = np.ceil(chances.max(axis=1) * 15)
    gaps = chances.max(axis=1) - (guesses == labels)
    found = values("classes", labels, logits)
    del found["calibration_slope"], found["calibration_intercept"]
    assert found == pytest.approx(
        {
            "brier": sk.brier_score_loss(labels, chances),
            "accuracy": sk.accuracy_score(labels, guesses),
            "balanced_accuracy": sk.balanced_accuracy_score(labels, guesses),
            "auroc": sk.roc_auc_score(labels, chances, multi_class="ovr"),
            "nll": sk.log_loss(labels, chances),
            "ece": sum(abs(gaps[bins == b].sum()) for b in set(bins)) / len(labels),
        }
    )


@given(SEEDS)
def test_numbers_with_ties(seed):
    labels, outputs = np.random.default_rng(seed).integers(6, size=(2, 20)).astype(float)
    assert values("regression", labels, outputs) == pytest.approx(
        {
            "spearman": np.corrcoef(rankdata(labels), rankdata(outputs))[0, 1],
            "mae": sk.mean_absolute_error(labels, outputs),
            "r2": sk.r2_score(labels, outputs),
        }
    )


@given(SEEDS, st.integers(1, 15))
def test_the_c_index_counts_pairs_with_ties_and_censoring(seed, count):
    times, events, risks = np.random.default_rng(seed).integers([[5], [2], [4]], size=(3, count))
    wins = [
        (1 + np.sign(risks[i] - risks[j])) / 2
        for i, j in permutations(range(count), 2)
        if events[i] and (times[i] < times[j] or (times[i] == times[j] and not events[j]))
    ]
    found = metrics.c_index(np.stack([times, events], axis=1).astype(float), risks.astype(float))
    assert found == pytest.approx(np.mean(wins) if wins else np.nan, nan_ok=True)


def test_the_partial_likelihood_is_least_at_the_librarys_cox_fit():
    bags, labels = planted(80)
    labels, x = (
        labels["survival"],
        bags.features.reshape(80, 9, -1).mean(axis=1)[:, 3:4].astype(float),
    )
    (best,) = CoxPHSurvivalAnalysis().fit(x, Surv.from_arrays(labels[:, 1], labels[:, 0])).coef_
    losses = [metrics.partial_nll(labels, x[:, 0] * (best + step)) for step in (-1e-3, 0, 1e-3)]
    assert np.argmin(losses) == 1


def tied_outcomes(risks, seed):
    generator = np.random.default_rng(seed)
    times = np.ceil(4 * generator.exponential(np.exp(-risks)))
    return np.column_stack([times, generator.random(len(risks)) < 0.7])


@pytest.mark.parametrize(("bags", "width", "c"), [(80, 5, None), (30, 100, None), (60, 8, 1e3)])
def test_the_cox_fits_are_the_librarys(bags, width, c):
    x = np.random.default_rng(0).normal(size=(bags, width))
    labels = tied_outcomes(x[:, 0], seed=1)
    outcomes = Surv.from_arrays(labels[:, 1], labels[:, 0])
    fits = TASKS["survival"].linear_fits(x, labels, c)
    for (weights, _), penalty in zip(fits, np.logspace(1, 5, 9) / (c or 1), strict=True):
        expected = CoxPHSurvivalAnalysis(penalty).fit(x, outcomes).coef_
        np.testing.assert_allclose(weights[0], expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize(
    "labels",
    [
        tied_outcomes(np.zeros(50), seed=0),
        [[1, 0], [2, 1], [2, 0], [3, 1]],  # from 1 down to 0
        [[1, 0], [2, 0]],
        [[5, 1]],
    ],
)
def test_the_kaplan_meier_curve_and_its_band_are_the_librarys(labels):
    labels = np.array(labels, dtype=float)
    times, survival, band = kaplan_meier_estimator(
        labels[:, 1] == 1, labels[:, 0], conf_type="log-log"
    )
    at_risk = (labels[:, 0] >= times[:, None]).sum(axis=1)
    np.testing.assert_allclose([*kaplan_meier(labels).values()], [times, survival, *band, at_risk])


def test_survival_trains_on_the_nelson_aalen_baseline_a_bag_at_a_time():
    labels = planted(80)[1]["survival"]
    task = TASKS["survival"].fitted(labels)
    times, hazards = nelson_aalen_estimator(labels[:, 1] == 1, labels[:, 0])
    targets = task.targets(labels)
    np.testing.assert_allclose(targets[:, 0], hazards[times.searchsorted(labels[:, 0])])

    outputs = torch.zeros(80, dtype=torch.float64, requires_grad=True)
    for output, target in zip(outputs, torch.tensor(targets), strict=True):
        task.loss(output[None], target[None]).backward()
    np.testing.assert_allclose(outputs.grad, targets[:, 0] - labels[:, 1])  # martingale residuals
    assert outputs.grad.sum() == pytest.approx(0)
    assert task.loss(torch.tensor([500.0]), torch.tensor([[1.0, 0.0]])).isfinite()


@given(SEEDS, st.sampled_from([0.01, 1, 30]), st.sampled_from([-6, 0, 2]))
def test_calibration_is_that_of_logistic_regression(seed, scale, shift):
    generator = np.random.default_rng(seed)
    truth = generator.normal(size=200)
    labels, logits = generator.random(200) < expit(truth), scale * truth + shift
    fit = LogisticRegression(C=np.inf, tol=1e-10).fit(truth[:, None], labels)
    intercept = brentq(lambda added: expit(logits + added).mean() - labels.mean(), -99, 99)
    assert metrics.calibration_slope(labels, logits) == pytest.approx(fit.coef_[0, 0] / scale, 1e-4)
    assert metrics.calibration_intercept(labels, logits) == pytest.approx(intercept, abs=1e-6)
    assert metrics.brier(labels, logits) == pytest.approx(
        sk.brier_score_loss(labels, expit(logits))
    )


@pytest.mark.parametrize("logits", [[-2, -1, 1, 2], [-90, -60, 70, 80], [0.3] * 4, [0] * 4])
def test_parted_classes_and_constant_answers_have_no_calibration_slope(logits):
    assert np.isnan(metrics.calibration_slope([0, 0, 1, 1], logits))


def test_calibration_of_many_classes_finds_too_sure_a_model_and_its_most_misjudged_class():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(20_000, 3))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    assert metrics.calibration_slope(labels, logits) == pytest.approx(1, abs=0.04)
    assert metrics.calibration_slope(labels, 2 * logits) == pytest.approx(0.5, abs=0.04)
    shifted = logits + np.array([0, 0, 0.7])
    assert metrics.calibration_intercept(labels, shifted) == pytest.approx(-0.7, abs=0.07)


@given(SEEDS, st.sampled_from(["two", *TASKS]))
def test_counting_a_bag_several_times_is_repeating_it(seed, kind):
    generator, task = np.random.default_rng(seed), TASKS.get(kind, TWO_CLASSES)
    labels = planted(45, seed)[1].get(kind, np.arange(45) % 2)
    outputs = generator.normal(size=(45, task.outputs)).round(1).squeeze()
    times = generator.poisson(2, (2, 45))
    for name, metric in task.metrics.items():
        if (kind, name) != ("classes", "calibration_intercept"):  # all the bags choose its class
            each = [metric.function(labels.repeat(t, 0), outputs.repeat(t, 0)) for t in times]
            assert metric.function(labels, outputs, times) == pytest.approx(
                np.array(each), abs=1e-6
            ), name


@pytest.mark.parametrize("quality", [0.1, 1.0, 2.0, 6.0])
def test_every_interval_holds_its_estimate(tmp_path, quality):
    qualities = {"a": quality, "b": 0.5}
    tables = summarise({m: scored(store(tmp_path, q), level=0.5) for m, q in qualities.items()})
    for name, centre in (("summary", "mean"), ("differences", "difference")):
        rows = tables[name].dropna(subset=centre)
        assert rows[centre].between(rows["low"], rows["high"]).all()
