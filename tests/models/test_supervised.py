"""The ceiling, and the control that tells it from the models that learn from bags."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

from bagbench.bags.batch import LoadedBags, in_order
from bagbench.cohorts.tiles.compose import bag_labels
from bagbench.config.compose import Compose
from bagbench.config.registry import MODELS
from bagbench.config.slides import Adam, Grid
from bagbench.io.errors import InputError
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam
from bagbench.training.predict import bag_logits
from tests.support.planted_lesions import SLIDE_MODELS, planted, small


def trained(name, train, val, seed=0):
    parts = (
        LoadedBags.of(bags, with_instance_labels=MODELS[name].told_patch_labels)
        for bags in (train, val)
    )
    cells = Grid(lr=[1e-2], attention_kl=[1e-3], temperature=[2]).cells(name)
    return adam.fit(small(name), *parts, cells, Adam(epochs=2), seed, task=TWO_CLASSES).best_model()


def test_the_ceiling_pools_its_patches_evidence_over_every_place_of_the_lesion():
    model = trained("supervised", *(planted([36] * 20, seed, shift=1) for seed in (0, 1)))
    test = planted([36] * 8, 2, shift=1)
    evidence = (test.features - model.centre.numpy()) @ model.weight.numpy() + model.bias.item()
    grids = evidence.reshape(8, 6, 6)
    windows = [grids[:, y : y + 3, x : x + 3].sum(axis=(1, 2)) for y, x in np.ndindex(4, 4)]
    slope, bias = model.calibration.tolist()
    output = model(LoadedBags.of(test).batch(np.arange(8)))
    expected = slope * (logsumexp(windows, axis=0) - np.log(16)) + bias
    np.testing.assert_allclose(output.logits, expected, atol=1e-3)
    labels = test.instance_labels
    assert roc_auc_score(labels, output.scores) > roc_auc_score(labels, evidence) > 0.75


def test_the_ceiling_asks_for_patch_labels():
    bags = replace(planted([36] * 4), instance_labels=None)
    with pytest.raises(InputError, match="needs labelled patches of both classes"):
        trained("supervised", bags, bags)


@pytest.mark.parametrize("name", ["supervised", "scan", "smap_pred", *SLIDE_MODELS])
def test_with_shuffled_labels_only_the_ceiling_beats_chance(name):
    test, scores = planted([18] * 40, 99, shift=0.7), []
    for seed in range(8):
        shuffled = Compose(train=16, val=8, test=2, seed=seed, shuffle_labels=True)
        labels = np.array([bag.label for bag in bag_labels(shuffled)])
        train, val = (
            replace(planted([18] * len(part), seed + len(part), 0.7), labels=part)
            for part in (labels[:16], labels[16:24])
        )
        logits = bag_logits(trained(name, train, val, seed), in_order(LoadedBags.of(test)))
        scores.append(roc_auc_score(test.labels, logits[0]))
    if name == "supervised":
        assert min(scores) > 0.8
    else:
        assert np.mean(scores) == pytest.approx(0.5, abs=0.15)
