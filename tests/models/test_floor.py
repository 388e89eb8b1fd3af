"""The linear floor is tuned as its rivals are, and no model explodes on a quiet feature."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import bagbench
from tests.support.new_cohorts import shifted, write_cohort


def as_bags(bags, labels):
    features = bags.reshape(-1, bags.shape[-1]).astype(np.float32)
    ids = list(map(str, range(len(bags))))
    return bagbench.Bags(ids, np.full(len(bags), bags.shape[1]), features, labels=labels)


@pytest.mark.parametrize(("signal", "options"), [(0.3, {}), (3, {}), (0.3, {"c": 1})])
def test_validation_chooses_the_penalty_unless_it_is_given(signal, options):
    labels = np.arange(80) % 2
    train, val = (shifted(labels, signal, seed, width=40) for seed in (0, 1))
    fit = bagbench.fit("logistic", as_bags(train, labels), as_bags(val, labels), options=options)
    scaler = StandardScaler().fit(train.mean(1))
    seen, held = (scaler.transform(bags.mean(1)) for bags in (train, val))
    strengths = options.values() or np.logspace(-4, 1, 11)
    fits = [LogisticRegression(C=c).fit(seen, labels) for c in strengths]
    best = min(fits, key=lambda own: log_loss(labels, own.predict_proba(held)))
    logits = bagbench.predict(fit.best_model(), as_bags(val, labels))
    np.testing.assert_allclose(logits, best.decision_function(held), atol=1e-3)


@pytest.mark.parametrize("model", ["logistic", "abmil_emb", "scan", "auto"])
def test_a_column_that_is_almost_constant_in_training_moves_no_answer_far(tmp_path, model):
    labels = np.arange(60) % 2
    bags = shifted(labels, 2)
    bags[:, :, 1] = 0
    bags[0, 0, 1], bags[50:, :, 1] = 1e-9, 3
    write_cohort(tmp_path, bags, label=labels)
    cohort = bagbench.read_cohort(tmp_path / "in", tmp_path / "labels.csv")
    ids = cohort.slides["slide_id"].tolist()
    fit = bagbench.fit_slides(
        model, cohort[ids[:40]], cohort[ids[40:50]], epochs=10, grid={"lr": [0.01]}
    )
    logits = fit.predict(cohort[ids[40:]])["logit"]
    assert logits.abs().max() < 2 * logits[:10].abs().max() + 20
    assert bagbench.auroc(labels[50:], logits[10:]) == 1
