"""`fit`, `fit_slides` and `load_model` give one type, and each of its uses works on all three."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import bagbench
from bagbench.bags.batch import LoadedBags
from tests.support.new_cohorts import shifted, write_cohort
from tests.support.planted_tasks import COLUMNS, planted, write_study

BAGS = bagbench.generate(bagbench.ShiftedMean(m=4), 60, 4.0, 0)
BRIEFLY = {"epochs": 2, "grid": {"lr": [0.01, 0.1]}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("study"), patients=30)
    return folder


@pytest.mark.parametrize("task", COLUMNS)
def test_a_loaded_model_does_what_the_fitted_one_does(study, task, tmp_path):
    columns = {"slide_id": "File", "case_id": "Who", **COLUMNS[task]}
    cohort = bagbench.read_cohort(study / "in", study / "clinical.csv", task=task, columns=columns)
    fitted = bagbench.fit_slides("clam", *cohort.split(folds=3)[:2], **BRIEFLY)
    fitted.save(tmp_path / "first")
    loaded = bagbench.load_model(tmp_path / "first")
    assert type(loaded) is type(fitted) is bagbench.Model
    assert (fitted.history["cell"].nunique(), len(loaded.history), loaded.finding) == (2, 0, "")

    pd.testing.assert_frame_equal(loaded.predict(cohort), fitted.predict(cohort))
    assert set(loaded.predict(cohort)["in_training"]) == {False, True}
    pd.testing.assert_frame_equal(loaded.patch_scores(cohort), fitted.patch_scores(cohort))
    assert loaded.score(cohort) == pytest.approx(fitted.score(cohort), nan_ok=True)
    bags = planted(5)[0]
    assert np.array_equal(bagbench.predict(loaded, bags), bagbench.predict(fitted, bags))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_a_fit_on_bags_predicts_a_cohort_of_its_width(tmp_path, caplog):
    labels = np.arange(20) % 2
    features = shifted(labels, 3).astype(np.float32)
    write_cohort(tmp_path, features, label=labels)
    cohort = bagbench.read_cohort(tmp_path / "in", tmp_path / "labels.csv")
    bags = bagbench.Bags(list(map(str, range(20))), np.full(20, 6), features.reshape(-1, 4))
    bags = replace(bags, labels=labels)
    model = bagbench.fit("logistic", bags, bags)
    np.testing.assert_allclose(model.predict(cohort)["logit"], bagbench.predict(model, bags), 1e-5)
    assert "does not say which encoder" in caplog.text
    narrow = replace(bags, features=bags.features[:, :3])
    with pytest.raises(bagbench.InputError, match="trained on 3 features, not 4"):
        bagbench.fit("logistic", narrow, narrow).predict(cohort)


def test_the_finding_is_both_text_and_a_method_and_the_networks_attributes_show():
    model = bagbench.fit("scan", BAGS, BAGS).best_model()
    assert model.finding == model.finding() == "Found a compact lesion of about 3 instances."
    assert model.windows[0].tolist() == [1, 3]
    assert model.direction is model.network.direction
    with pytest.raises(AttributeError, match="directions"):
        _ = model.directions


def test_it_is_a_module_whose_copies_and_files_follow_its_weights(tmp_path):
    model = bagbench.fit("mean_pred", BAGS, BAGS, steps=2)
    batch, before = LoadedBags.of(BAGS).batch(range(60)), bagbench.predict(model, BAGS)
    np.testing.assert_allclose(model(batch).logits.detach().ravel(), before, atol=1e-6)
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.neg_()
    model.save(tmp_path / "weights")
    loaded = bagbench.load_model(tmp_path / "weights")
    assert np.array_equal(bagbench.predict(loaded, BAGS), -before)
    assert all(np.array_equal(bagbench.predict(other, BAGS), before) for other in copies)
