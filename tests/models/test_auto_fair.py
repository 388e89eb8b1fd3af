"""What must not move `auto`: the classes' names, and the validation bags. What its map shows."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import gaussian_filter

import bagbench
from bagbench.bags.store import Bags
from bagbench.metrics import auroc
from bagbench.scoring.inference import infer_bags, infer_slides
from bagbench.scoring.maps import read_maps
from bagbench.training.fold_bags import SlideBags
from bagbench.training.weights import read_weights, write_weights
from tests.models.test_auto import CPU, draw, fitted
from tests.support import planted_tasks as tasks

SIDE, WIDTH = 8, 8


def tissue(lesion, shift, grain=1.0, in_both=False):
    """Training, validation and test bags whose neighbours are alike.

    A lesion is a square of that side, or if negative, so many scattered instances.
    """
    generator, parts = np.random.default_rng(5), []
    kinds = np.linalg.qr(generator.standard_normal((WIDTH, 2)))[0].T
    for count in (40, 4, 40):
        field, noise = generator.standard_normal((2, count, SIDE, SIDE, WIDTH))
        labels = generator.permutation(np.arange(count, dtype=np.int8) % 2)
        truth = np.zeros((count, SIDE, SIDE), np.int8)
        for bag in np.flatnonzero(labels | in_both):
            if lesion < 0:
                truth[bag].flat[generator.choice(SIDE**2, -lesion, replace=False)] = 1
            else:
                top, left = generator.integers(SIDE - lesion + 1, size=2)
                truth[bag, top : top + lesion, left : left + lesion] = 1
        features = 5 * gaussian_filter(field, (0, 2, 2, 0)) + grain * noise
        features += shift * truth[..., None] * kinds[labels, None, None]
        places = np.tile(np.stack(np.divmod(np.arange(SIDE**2), SIDE)[::-1], 1), (count, 1))
        rows, sizes = features.reshape(-1, WIDTH).astype(np.float32), np.full(count, SIDE**2)
        known = {"labels": labels, "instance_labels": truth.ravel()}
        parts.append(Bags(list(map(str, range(count))), sizes, rows, places, 1, **known))
    return parts


def relabelled(parts, change):
    return [replace(bags, labels=change(bags.labels)) for bags in parts]


@pytest.mark.parametrize("settings", [{}, {"lesion": "scattered", "direction": "dense"}])
def test_swapped_classes_negate_the_logits_and_keep_the_map_on_the_lesion(settings):
    *parts, test = draw(settings, delta=3, n=60)
    models = fitted(*parts), fitted(*relabelled(parts, lambda y: 1 - y))
    (logits, maps), (swapped, others) = (infer_bags(model, test, CPU) for model in models)
    np.testing.assert_array_equal(swapped, -logits)
    np.testing.assert_array_equal(others["score"], maps["score"])
    assert auroc(test.labels, logits) > 0.95
    assert auroc(test.instance_labels, maps["score"]) > 0.95
    assert "bags with the class 'positive'." in models[0].finding()
    assert "bags with the class 'negative'." in models[1].finding()


@pytest.mark.parametrize("first", [0, 1])
def test_the_lesion_is_found_whether_or_not_the_first_bag_holds_it(first):
    train, val, test = draw(delta=3, n=60)
    truth = train.instance_labels == 1
    if train.labels[0] != first:  # take the first bag's lesion away, or give it one
        train.features[: train.sizes[0]][truth[: train.sizes[0]], 0] -= 3
        train.features[:3, 0] += 3 * first
        train.labels[0] = first
    logits, maps = infer_bags(fitted(train, val), test, CPU)
    assert auroc(test.labels, logits) > 0.95
    assert auroc(test.instance_labels, maps["score"]) > 0.95


def test_a_negated_number_negates_the_answers_and_keeps_the_map_on_the_lesion():
    noise = np.random.default_rng(0).standard_normal
    *parts, test = relabelled(draw(delta=3, n=60), lambda y: 50 + 10 * y + noise(len(y)))
    models = [fitted(*p, task="regression") for p in (parts, relabelled(parts, np.negative))]
    (answers, maps), (negated, others) = (infer_bags(model, test, CPU) for model in models)
    np.testing.assert_array_equal(negated, -answers)
    np.testing.assert_array_equal(others["score"], maps["score"])
    assert np.abs(answers - test.labels).mean() < 3
    assert auroc(test.instance_labels, maps["score"]) > 0.9
    assert "bags with a low answer." in models[1].finding()


def test_renumbered_classes_reorder_the_logits_and_the_maps():
    drawn = [tasks.planted(count, seed) for seed, count in enumerate((30, 6, 30))]
    *parts, test = (replace(bags, labels=labels["classes"]) for bags, labels in drawn)
    new = np.array([1, 2, 0])
    models = [fitted(*each, task="classes") for each in (parts, relabelled(parts, new.take))]
    logits, moved = (bagbench.predict(model, test) for model in models)
    maps, others = (infer_bags(model, test, CPU)[1] for model in models)
    np.testing.assert_array_equal(moved[:, new], logits)
    np.testing.assert_array_equal(others["class_1"], maps["class_0"])
    np.testing.assert_array_equal(others["score"], maps["score"])
    assert (moved.argmax(1) == new[test.labels]).mean() > 0.9


@pytest.mark.parametrize(
    ("lesion", "shift", "grain", "least"),
    [(-6, 4, 1, 0.97), (-6, 5, 0.3, 0.99), (2, 4, 0.1, 0.99), (3, 3, 1, 0.97), (7, 3, 1, 0.9)],
    ids=["scattered", "scattered with a halo", "compact with a halo", "compact", "most of a bag"],
)
def test_in_smooth_tissue_the_map_shows_the_lesion_of_the_first_class(lesion, shift, grain, least):
    *parts, test = relabelled(tissue(lesion, shift, grain), lambda y: 1 - y)
    model = fitted(*parts)
    logits, maps = infer_bags(model, test, CPU)
    assert auroc(test.labels, logits) > 0.97
    assert auroc(test.instance_labels, maps["score"]) > least
    assert "'negative'" in model.finding()
    assert ("scattered" if lesion > 0 else "compact") not in model.finding()


def test_a_diffuse_signal_is_held_by_neither_class():
    *parts, test = draw({"lesion": "diffuse", "offset": 0.5}, delta=1.2, n=60)
    for each in (parts, relabelled(parts, lambda y: 1 - y)):
        model = fitted(*each)
        logits, maps = infer_bags(model, test, CPU)
        assert (
            np.corrcoef(logits, np.add.reduceat(maps["score"], test.starts) / test.sizes)[0, 1]
            > 0.8
        )
        assert "It lies in" not in model.finding()


def test_a_large_lesion_in_smooth_tissue_is_smoothed():
    *parts, test = tissue(5, 3)
    model = fitted(*parts)
    assert "compact" in model.finding()
    assert auroc(test.instance_labels, infer_bags(model, test, CPU)[1]["score"]) > 0.94


def test_where_each_class_has_a_lesion_the_map_shows_both():
    *parts, test = tissue(-6, 5, in_both=True)
    model = fitted(*parts)
    scores, owners = infer_bags(model, test, CPU)[1]["score"], np.repeat(test.labels, test.sizes)
    for label in (0, 1):
        assert auroc(test.instance_labels[owners == label], scores[owners == label]) > 0.8
    assert "'negative' and with the class 'positive'" in model.finding()


@pytest.mark.parametrize("kind", [None, *tasks.TASKS])
def test_other_validation_bags_and_labels_change_no_weight(kind):
    drawn = [tasks.planted(count, seed) for seed, count in enumerate((30, 12, 9))]
    train, val, other = (
        replace(bags, labels=labels[kind] if kind else labels["classes"] % 2)
        for bags, labels in drawn
    )
    vals = val, replace(val, labels=np.roll(val.labels, 1, axis=0)), other
    first, *rest = (fitted(train, each, task=kind).network.state_dict() for each in vals)
    assert first["weights"].any()
    for state in rest:
        torch.testing.assert_close(state, first, rtol=0, atol=0)


@pytest.mark.parametrize("cohort", ["life", "status"])
def test_weights_of_format_2_predict_as_they_did_also_when_saved_again(cohort, tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "migrations/released/v2.zip") as archive:
        archive.extractall(tmp_path, [n for n in archive.namelist() if "own/slides/" in n])
    slides, run = tmp_path / "results/own/slides", "auto/fold0_seed0"
    old = read_weights(slides / cohort / f"models/{run}.safetensors")
    state = {cell: old.model(cell).state_dict() for cell in old.states}
    write_weights(tmp_path / "again", old)
    write_weights(tmp_path / "rebuilt", replace(old, states=state))
    then = pd.read_parquet(slides / cohort / f"predictions/{run}.slides.parquet")
    fold = SlideBags.of_fold(slides / cohort / "folds/fold0.parquet", slides / "grade/bags")
    for weights in (old, *map(read_weights, (tmp_path / "again", tmp_path / "rebuilt"))):
        votes, maps = infer_slides([weights], fold.part("test"), CPU)
        for column, values in weights.task.answers(votes).items():
            wanted = then.loc[then["part"] == "test", column]
            np.testing.assert_allclose(values, wanted, atol=1e-4, rtol=1e-5)
        stored = read_maps(slides / cohort / f"predictions/{run}.patches.parquet")
        for slide, now in maps.items():
            for name, values in now.values.items():
                np.testing.assert_allclose(values, stored[slide].values[name], atol=1e-4)
