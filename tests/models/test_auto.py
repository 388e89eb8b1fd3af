"""`auto` on small problems, with random streams of its own."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import bagbench
from bagbench.bags.batch import Batch, LoadedBags
from bagbench.bags.stream import StreamedBags
from bagbench.config.process import Process
from bagbench.io.errors import InputError
from bagbench.metrics import auroc, nll
from bagbench.models.auto.blend import FOUND, blend
from bagbench.models.auto.model import Auto
from bagbench.models.auto.objective import Objective
from bagbench.models.auto.pooling import Baseline, Shape, centre, deviations, peaks
from bagbench.models.folds import assign_folds
from bagbench.models.scan.raster import Raster
from bagbench.scoring.inference import infer_bags
from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior
from bagbench.synthetic.generator import generate
from bagbench.tasks import TWO_CLASSES
from tests.support import planted_tasks as tasks
from tests.support.planted_lesions import planted, write_each

CPU = torch.device("cpu")
GRID = {"layout": "grid", "r": 2, "s_low": 5, "s_high": 7}
LESION = "Found a signal. It lies in some of the instances of bags with the class 'positive'."
COMPACT = f"{LESION} They form compact lesions."
SPREAD = "It is in the spread or the extremes of the features."
SIGNALS = {
    "paper": ({}, 2, COMPACT),
    "grid": (GRID | {"direction": "dense"}, 1.8, COMPACT),
    "scattered": ({"lesion": "scattered"}, 2.5, f"{LESION} They are scattered."),
    "diffuse": ({"lesion": "diffuse", "offset": 0.5}, 1.2, "Found a signal. It is diffuse"),
    "kinds": ({"kinds": 3, "direction": "dense"}, 2.5, "of more than one kind"),
    "concepts": (
        {"kinds": 2, "rule": "co_occurrence"},
        3,
        "two kinds of instance that occur together",
    ),
    "offsets": ({"offset": 2, "direction": "dense"}, 2.2, COMPACT),
}


def draw(settings=None, delta=2.0, n=200):
    data = Process(**{"m": 16} | (settings or {}))
    return [generate(data, size, delta, 8000 + part) for part, size in enumerate((n, n // 4, 500))]


def fitted(train, val, **more):
    return bagbench.fit("auto", train, val, **more).best_model()


@pytest.fixture(scope="module")
def paper():
    train, val, test = draw()
    return train, val, test, fitted(train, val)


def test_a_direction_over_hundreds_of_features_is_not_shrunk_to_a_few():
    """With no margin for a sparse direction, these bags give an AUROC of 0.77."""
    data = Process(direction="dense", direction_seed=24)
    train, test = generate(data, 400, 2, 50024), generate(data, 500, 2, 60024)
    assert auroc(test.labels, infer_bags(fitted(train, train), test, CPU)[0]) > 0.8


@pytest.mark.parametrize(("settings", "delta", "words"), SIGNALS.values(), ids=SIGNALS)
def test_it_nears_the_bayes_estimator_and_says_what_it_found(settings, delta, words):
    train, val, test = draw(settings, delta)
    model = fitted(train, val)
    (logits, maps), bayes = infer_bags(model, test, CPU), bayes_log_odds(test)
    assert auroc(test.labels, logits) > auroc(test.labels, bayes) - 0.03
    assert nll(test.labels, logits) < nll(test.labels, bayes) + 0.2
    assert words in model.finding()
    ceiling = auroc(test.instance_labels, instance_posterior(test))
    assert auroc(test.instance_labels, maps["score"]) > ceiling - 0.07
    assert len(np.unique(maps["score"])) > 0.5 * len(maps["score"])


def test_a_change_of_variance_which_no_direction_shows():
    train, val, test = draw({"lesion": "scattered"}, delta=1e-6)
    for bags in (train, val, test):
        bags.features[bags.instance_labels == 1] *= 1.8
    model = fitted(train, val)
    logits, maps = infer_bags(model, test, CPU)
    assert auroc(test.labels, logits) > 0.9
    assert auroc(test.instance_labels, maps["score"]) > 0.85
    assert "spread" in model.finding()


def test_a_wider_feature_in_every_instance_is_no_lesion():
    train = draw(delta=1e-6, n=100)[0]
    train.features[np.repeat(train.labels, train.sizes) == 1, 0] *= 2
    assert fitted(train, train).finding() in ("Found a signal.", f"Found a signal. {SPREAD}")


def test_a_faint_lesion_without_positions_is_not_called_diffuse():
    train = replace(draw({"r": 8}, delta=0.4, n=600)[0], positions=None, step=None)
    assert fitted(train, train).finding() in ("Found a signal.", LESION)


@pytest.mark.parametrize("is_diffuse", [True, False])
def test_a_number_is_diffuse_only_if_it_shifts_every_instance(is_diffuse):
    train, generator = draw(delta=1e-6, n=100)[0], np.random.default_rng(0)
    shares = np.repeat(labels := generator.random(100), train.sizes)
    train.features[:, 0] += 3 * (shares if is_diffuse else generator.random(len(shares)) < shares)
    train = replace(train, labels=labels)
    assert ("diffuse" in fitted(train, train, task="regression").finding()) == is_diffuse


def test_neighbours_that_resemble_each_other():
    parts, generator = draw(GRID | {"s_low": 7, "r": 3}, delta=1.5), np.random.default_rng(0)
    for bags in parts:
        field = gaussian_filter(generator.standard_normal((len(bags), 7, 7, 16)), (0, 2, 2, 0))
        bags.features[:] += 5 * field.reshape(-1, 16).astype(np.float32)
    model, test = fitted(*parts[:2]), parts[2]
    floor = bagbench.predict(bagbench.fit("logistic", *parts[:2]).best_model(), test)
    logits, maps = infer_bags(model, test, CPU)
    assert model.finding() in (LESION, COMPACT)
    assert auroc(test.labels, logits) > auroc(test.labels, floor) + 0.1
    assert auroc(test.instance_labels, maps["score"]) > 0.85


def test_without_positions(paper):
    train, val, test = (replace(bags, positions=None, step=None) for bags in paper[:3])
    model = fitted(train, val)
    assert auroc(test.labels, bagbench.predict(model, test)) > 0.85
    assert "compact" not in model.finding()


def test_with_shuffled_labels_it_is_at_chance_and_says_that_it_found_nothing():
    """Chance passes for a finding in about one shuffle of thirty, so one of eight may."""
    *parts, test = draw({"m": 8, "s_low": 8, "s_high": 14}, n=100)
    generator, areas, quiet = np.random.default_rng(0), [], 0
    for _ in range(8):
        model = fitted(*(replace(b, labels=generator.permutation(b.labels)) for b in parts))
        areas.append(auroc(test.labels, logits := bagbench.predict(model, test)))
        if model.finding().startswith("No finding"):
            quiet += 1
            assert abs(nll(test.labels, logits) - np.log(2)) < 0.15
    assert quiet >= 7
    assert abs(np.mean(areas) - 0.5) < 0.05


def test_what_only_tells_patients_apart_is_no_finding():
    train, val, _ = draw(delta=1e-6, n=96)
    patients, generator = np.arange(96) // 6, np.random.default_rng(1)
    train.features[:] += np.repeat(generator.standard_normal((16, 16))[patients], train.sizes, 0)
    train = replace(train, labels=(patients % 2).astype(np.int8))
    assert not fitted(train, val).finding().startswith("No finding")
    assert fitted(train, val, groups=patients).finding().startswith("No finding")


def test_copies_of_a_patients_bag_add_no_evidence():
    generator = np.random.default_rng(0)
    labels = np.arange(60, dtype=np.int8) % 2
    outputs, evidence = labels + generator.standard_normal((2, 60)), []
    for copies in (1, 5):
        rows = np.arange(60).repeat(copies)
        experts = torch.tensor(outputs[:, rows, None]), torch.ones(2).double(), torch.arange(2)
        evidence.append(blend(Objective(TWO_CLASSES, labels[rows], rows), *experts, 1).evidence)
    assert evidence[1] == pytest.approx(evidence[0], rel=0.01)


def test_a_fold_that_was_fitted_to_one_class_says_nothing():
    train, val = planted([12] * 30, shift=0), planted([12] * 4, seed=1, shift=0)
    assert fitted(train, val, groups=train.labels).finding().startswith("No finding")


def test_a_fit_that_looks_at_neighbours_refuses_bags_without_positions(paper):
    with pytest.raises(InputError, match="no positions"):
        bagbench.predict(paper[3], replace(paper[2], positions=None, step=None))


def test_numbers_that_differ_little_beside_their_size():
    parts = [tasks.planted(count, seed) for seed, count in enumerate((60, 15, 60))]
    train, val, test = (replace(b, labels=2e9 + y["regression"] / 100) for b, y in parts)
    answers = bagbench.predict(fitted(train, val, task="regression"), test)
    assert np.abs(answers - test.labels).mean() < 0.3 * test.labels.std()


def test_the_features_units_and_order_do_not_matter(paper):
    generator, test = np.random.default_rng(0), paper[2]
    order, scale = generator.permutation(16), 10 ** generator.uniform(-3, 3, 16)
    changed = [replace(b, features=(b.features[:, order] + 20) * scale) for b in paper[:3]]
    logits = bagbench.predict(fitted(*changed[:2]), changed[2])
    assert np.corrcoef(logits, bagbench.predict(paper[3], test))[0, 1] > 0.99


@pytest.mark.parametrize("kind", tasks.TASKS)
def test_every_task_in_its_own_unit_and_from_a_file(kind, tmp_path):
    parts = [tasks.planted(count, seed) for seed, count in enumerate((90, 21, 300))]
    train, val, test = (replace(bags, labels=labels[kind]) for bags, labels in parts)
    bagbench.fit("auto", train, val, task=kind).write(tmp_path / "history", tmp_path / "weights")
    model, task = bagbench.load_model(tmp_path / "weights"), tasks.TASKS[kind]
    floor = bagbench.fit("logistic", train, val, task=kind).best_model()
    ours, theirs = (bagbench.predict(each, test) for each in (model, floor))
    measure = task.metrics[task.primary].function
    assert measure(test.labels, ours) > max(0.8, measure(test.labels, theirs) - 0.015)
    worse = task.validation_loss(test.labels, ours) - task.validation_loss(test.labels, theirs)
    assert worse < 0.05 * (test.labels.var() if kind == "regression" else 1)
    assert not model.finding().startswith("No finding")


def test_a_class_map_marks_the_instances_of_its_class():
    parts = [tasks.planted(count, seed) for seed, count in enumerate((90, 21, 60))]
    train, val, test = (replace(bags, labels=1.0 * labels["classes"]) for bags, labels in parts)
    maps = infer_bags(fitted(train, val, task="classes"), test, CPU)[1]
    for label in range(3):
        shown = np.repeat(test.labels == label, 9) & (np.arange(9 * 60) % 9 < 3)
        assert auroc(shown, maps[f"class_{label}"]) > 0.9


@pytest.mark.parametrize(
    ("model", "task", "labels", "message"),
    [
        ("auto", None, [0, 1, 2, 1], "labels of 0 and of 1"),
        ("auto", "classes", [0, 1, 3, 1], "of 0 and of 1 and of 2"),
        ("auto", "regression", [1, 2, np.nan, 1], "finite labels"),
        ("auto", "regression", [1, 1, 1, 1], "that differ"),
        ("auto", "survival", [[1, 5], [0, 7], [1, 2], [1, 9]], "a time, and 1 for the event"),
        ("auto", "survival", [[1, 0], [2, 0], [3, 0], [4, 1]], "no event comes before"),
        ("auto", "survivl", [0, 1, 0, 1], "survival"),
        ("scan", "regression", [1, 2, 3, 4], "two classes"),
        ("clam", "regression", [1, 2, 3, 4], "fit_slides"),
    ],
)
def test_labels_that_do_not_suit_the_task_are_refused(model, task, labels, message):
    bags = replace(planted([6] * 4), labels=np.array(labels))
    with pytest.raises(InputError, match=message):
        bagbench.fit(model, bags, bags, task=task)


def test_bags_on_disk_give_the_fit_of_bags_in_memory(tmp_path):
    train, val, answers = planted([30, 24, 36] * 10), planted([30] * 6, seed=1), []
    for source in (LoadedBags.of(train), StreamedBags(write_each(tmp_path, train), train.labels)):
        torch.manual_seed(0)
        (model := Auto(6, TWO_CLASSES)).fit(source, LoadedBags.of(val))
        answers.append(infer_bags(model, val, CPU)[0])
    np.testing.assert_allclose(*answers, atol=1e-4)


def test_a_bag_gets_the_same_answer_in_any_company():
    model = fitted(planted([30, 24, 36] * 10), planted([30] * 6, seed=1))
    bags = LoadedBags.of(planted([1, 2, 40, 7, 90], seed=2))
    together, alone = model(bags.batch(range(5))), [model(bags.batch([i])) for i in range(5)]
    for name in ("logits", "scores"):
        joined = torch.cat([getattr(output, name) for output in alone])
        torch.testing.assert_close(getattr(together, name), joined, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("oddity", ["two bags", "single", "one feature", "constant", "stacked"])
def test_odd_cohorts_get_finite_answers(oddity):
    bags = planted({"two bags": [9, 9], "single": [1] * 12}.get(oddity, [12] * 12))
    changes = {
        "one feature": {"features": bags.features[:, :1].copy()},
        "constant": {"features": np.ones_like(bags.features)},
        "stacked": {"positions": 0 * bags.positions},
    }
    bags = replace(bags, **changes.get(oddity, {}))
    logits, maps = infer_bags(fitted(bags, bags), bags, CPU)
    assert np.isfinite(logits).all()
    assert ((maps["score"] > 0) & (maps["score"] < 1)).all()


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_peaks_are_those_of_every_placement_tried_in_turn(seed, rows, columns):
    generator = np.random.default_rng(seed)
    present = generator.random((4, 5)) < 0.7
    present[0, 0] = present[-1, -1] = True
    field, (y, x) = generator.standard_normal((4, 5)) * present, present.nonzero()
    values, places = torch.tensor(field[y, x])[:, None], torch.tensor(np.stack([x, y], 1))
    placements = Raster(Batch(values, torch.tensor([len(x)]), places)).placements((rows, columns))
    corners = product(range(5 - rows), range(6 - columns))
    cuts = [np.s_[top : top + rows, left : left + columns] for top, left in corners]
    counts = np.array([present[cut].sum() for cut in cuts])
    sums = np.array([field[cut].sum() for cut in cuts]) / counts.clip(1) ** 0.5
    wanted = logsumexp(2 * sums, b=counts / counts.sum()) / 2
    assert peaks(placements, deviations(placements, values), 2).item() == pytest.approx(
        wanted, abs=1e-5
    )


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_surroundings_are_the_instances_within_reach_in_the_same_bag(seed, reach):
    generator = np.random.default_rng(seed)
    places, values = generator.integers(7, size=(20, 2)), generator.standard_normal((20, 2))
    batch = Batch(torch.tensor(values), torch.tensor([12, 8]), torch.tensor(places))
    near = (abs(places[:, None] - places).max(2) <= reach) & np.equal.outer(
        *[batch.owner.numpy()] * 2
    )
    found = batch.features - centre(
        Raster(batch), batch.features, Shape(1, 2 * reach - 1, Baseline.SURROUNDINGS)
    )
    np.testing.assert_allclose(found, near @ values / near.sum(1, keepdims=True), atol=1e-9)


@given(st.lists(st.integers(0, 7), min_size=2, max_size=40), st.integers(2, 6), st.randoms())
def test_no_patient_is_in_two_folds_and_no_fold_is_empty(patients, most, random):
    order = torch.tensor(random.sample(range(len(patients)), len(patients)))
    folds, count = assign_folds(order, np.array(patients), most).tolist(), len(set(patients))
    assert set(folds) == set(range(min(most, count if count > 1 else len(patients))))
    assert count == 1 or len(set(zip(patients, folds, strict=True))) == count


def test_an_experts_slope_and_gain_are_those_of_logistic_regression():
    generator = np.random.default_rng(0)
    labels = (generator.random(300) < 0.3).astype(np.int8)
    outputs = labels + generator.standard_normal(300)
    both = torch.tensor(np.stack([outputs, -outputs]))[..., None]
    slopes, gains = Objective(TWO_CLASSES, labels).apart(both)
    peer = LogisticRegression(C=25, tol=1e-8).fit(outputs[:, None], labels)
    chances = [np.full(300, labels.mean()), peer.predict_proba(outputs[:, None])]
    constant, best = (log_loss(labels, each, normalize=False) for each in chances)
    np.testing.assert_allclose(slopes, [peer.coef_.item(), 0], atol=1e-3)
    np.testing.assert_allclose(gains, [constant - best, 0], atol=1e-2)


def test_two_families_that_each_know_half_are_both_used():
    generator = np.random.default_rng(0)
    outputs = generator.standard_normal((3, 600))
    labels = (3 * outputs[0] + 2 * outputs[1] > generator.logistic(size=600)).astype(np.int8)
    experts = torch.tensor(outputs)[..., None], torch.ones(3).double(), torch.arange(3)
    found = blend(Objective(TWO_CLASSES, labels), *experts, plain=1)
    assert found.evidence > FOUND
    np.testing.assert_allclose(found.weights, [3, 2, 0], atol=0.6)
