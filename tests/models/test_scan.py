"""`scan` on small problems, with random streams of its own."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import bagbench
from bagbench.bags.batch import Batch, LoadedBags
from bagbench.bags.store import Bags
from bagbench.bags.stream import StreamedBags
from bagbench.config.process import Process
from bagbench.io.errors import InputError
from bagbench.metrics import auroc, nll
from bagbench.models.scan.hypotheses import Mixture
from bagbench.models.scan.model import Scan
from bagbench.models.scan.noise import Noise
from bagbench.models.scan.raster import Raster
from bagbench.scoring.inference import infer_bags
from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior
from bagbench.synthetic.generator import generate
from tests.support.planted_lesions import planted, write_each

CPU = torch.device("cpu")
SETTINGS = {
    "paper": ({}, 2),
    "negative": ({"r": 5, "mu": 50, "sigma": 3, "q_pos": 0.3}, -4),
    "several": ({"k": 3}, 1.2),
    "grid": ({"layout": "grid", "r": 2, "s_low": 4, "s_high": 7}, 1.7),
    "dense": ({"direction": "dense", "m": 8}, 2),
    "correlated": ({"correlation": 0.8, "m": 8}, 1.2),
    "heavy-tailed": ({"dof": 3}, 1.5),
}


def draw(settings=None, delta=2.0):
    data = Process(**{"m": 24} | (settings or {}))
    return [generate(data, n, delta, 9000 + part) for part, n in enumerate((120, 30, 500))]


def fitted(train, val):
    return bagbench.fit("scan", train, val).best_model()


@pytest.fixture(scope="module")
def paper():
    train, val, test = draw()
    return train, val, test, bagbench.predict(fitted(train, val), test)


@pytest.mark.parametrize(("settings", "delta"), SETTINGS.values(), ids=SETTINGS)
def test_it_finds_the_window_and_nears_the_bayes_estimator(settings, delta):
    train, val, test = draw(settings, delta)
    model = fitted(train, val)
    (logits, maps), bayes = infer_bags(model, test, CPU), bayes_log_odds(test)
    assert tuple(model.windows[0].tolist()) == Process(**settings).block
    assert auroc(test.labels, logits) > auroc(test.labels, bayes) - 0.01
    assert nll(test.labels, logits) < nll(test.labels, bayes) + 0.03
    ceiling = auroc(test.instance_labels, instance_posterior(test))
    assert auroc(test.instance_labels, maps["score"]) > ceiling - 0.01


def test_order_units_and_idle_columns_do_not_matter(paper):
    *parts, expected = paper
    source = np.random.default_rng(0)
    order, scale = source.permutation(24), 10 ** source.uniform(-3, 3, 24)

    def disguise(bags):
        features = ((bags.features + 40) * scale * (-1) ** order)[:, order]
        padded = np.column_stack([features, np.full(len(features), 7.1), np.zeros(len(features))])
        return replace(bags, features=padded.astype(np.float32), instance_labels=None, settings={})

    train, val, test = map(disguise, parts)
    np.testing.assert_allclose(bagbench.predict(fitted(train, val), test), expected, atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_labels_give_chance_and_no_confidence(paper, seed):
    """Both classes then hold shifted windows, which are there to be found and mean nothing."""
    train, val, test, _ = paper
    source = np.random.default_rng(seed)
    train, val = (replace(bags, labels=source.permutation(bags.labels)) for bags in (train, val))
    logits = bagbench.predict(fitted(train, val), test)
    assert auroc(test.labels, logits) == pytest.approx(0.5, abs=0.08)
    assert nll(test.labels, logits) < np.log(2) + 0.03


def test_stored_weights_give_the_same_answer_in_any_batch(paper, tmp_path):
    train, val, test, expected = paper
    bagbench.fit("scan", train, val).write(tmp_path / "history", tmp_path / "weights")
    model, source = bagbench.load_model(tmp_path / "weights"), LoadedBags.of(test)
    assert np.array_equal(bagbench.predict(model, test), expected)
    alone = [model(source.batch([bag])).logits.item() for bag in range(10)]
    np.testing.assert_allclose(alone, expected[:10], atol=1e-4)


cells = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1, max_size=14)


@given(st.lists(cells, min_size=1, max_size=3), st.integers(1, 4), st.integers(1, 7))
def test_ratios_on_a_grid_with_holes_agree_with_brute_force(bags, rows, columns):
    places = [np.array(sorted(bag)) for bag in bags]
    sizes, positions = torch.tensor([len(bag) for bag in bags]), np.concatenate(places)
    values = torch.from_numpy(np.random.default_rng(0).normal(size=len(positions)))
    batch = Batch(values[:, None], sizes, torch.from_numpy(positions))
    hypothesis = torch.tensor([[rows, columns]]), torch.tensor([1.5]).double(), torch.zeros(1)
    ratios, inside = Mixture(Noise(0, 1), *hypothesis, 1, 0, True).log_ratios(Raster(batch), values)
    for bag, own, ratio, cover in zip(
        places, batch.split(values), ratios, batch.split(inside), strict=True
    ):
        x, y = (bag - bag.min(axis=0)).T
        corners = product(range(max(x.max() + 2 - columns, 1)), range(max(y.max() + 2 - rows, 1)))
        masks = np.array(
            [(a <= x) & (x < a + columns) & (b <= y) & (y < b + rows) for a, b in corners]
        )
        joint = masks.sum(axis=1) / masks.sum() * np.exp(masks @ (1.5 * (own.numpy() - 0.75)))
        assert ratio.item() == pytest.approx(np.log(joint.sum()))
        np.testing.assert_allclose(cover, joint @ masks / joint.sum(), atol=1e-9)


def test_far_apart_tissue_needs_no_large_raster():
    positions = torch.tensor([[0, 0], [1, 0], [10**6, 10**6]])
    raster = Raster(Batch(torch.zeros(3, 1), torch.tensor([3]), positions))
    assert raster.placements((2, 2)).counts.flatten().tolist() == [2, 1, 1]


def test_streamed_slides_give_the_fit_of_loaded_ones(tmp_path):
    bags = planted([36, 30, 41, 25] * 3)
    loaded, streamed = Scan(bags.features.shape[1]), Scan(bags.features.shape[1])
    loaded.fit(*[LoadedBags.of(bags)] * 2)
    streamed.fit(*[StreamedBags(write_each(tmp_path, bags), bags.labels)] * 2)
    assert loaded.windows[0].tolist() == [3, 3]
    torch.testing.assert_close(streamed.state_dict(), loaded.state_dict())


def test_without_positions_the_order_of_instances_plays_no_part():
    train, val, test = (replace(bags, positions=None) for bags in draw({"r": 1}, 4.0))
    model = fitted(train, val)
    logits = bagbench.predict(model, test)
    backwards = replace(test, features=test.features[::-1].copy(), sizes=test.sizes[::-1].copy())
    np.testing.assert_allclose(bagbench.predict(model, backwards)[::-1], logits, atol=1e-4)
    assert auroc(test.labels, logits) > 0.95


def smooth_slides(count, seed):
    """Each has strong slow variation in two directions, and every second a lesion of some size."""
    source, (y, x) = np.random.default_rng(seed), np.divmod(np.arange(144), 12)
    mixing = np.random.default_rng(0).normal(size=(2, 8))
    features, lesions = [], []
    for slide in range(count):
        slow = 8 * gaussian_filter(source.normal(size=(12, 12, 2)), (2, 2, 0)).reshape(-1, 2)
        left, top = source.integers(2, 10, 2)
        lesions.append((np.hypot(x - left, y - top) <= source.uniform(1, 3)) * (slide % 2))
        features.append(slow @ mixing + source.normal(size=(144, 8)) + 0.9 * lesions[-1][:, None])
    return Bags(
        ids=[str(slide) for slide in range(count)],
        sizes=np.full(count, 144),
        features=np.concatenate(features, dtype=np.float32),
        positions=np.tile(np.column_stack([x, y]), (count, 1)),
        labels=np.arange(count, dtype=np.int8) % 2,
        instance_labels=np.concatenate(lesions),
    )


def test_it_finds_lesions_of_any_size_under_slow_variation():
    train, val, test = smooth_slides(60, 1), smooth_slides(16, 2), smooth_slides(100, 3)
    logits, maps = infer_bags(fitted(train, val), test, CPU)
    floor = bagbench.predict(bagbench.fit("logistic", train, val).best_model(), test)
    assert auroc(test.labels, logits) > max(auroc(test.labels, floor), 0.8)
    assert auroc(test.instance_labels, maps["score"]) > 0.9


@pytest.mark.parametrize("features", [np.zeros((4, 3)), np.eye(4)[:, :1], np.eye(4)])
def test_the_least_that_can_be_fitted_gives_finite_answers(features):
    bags = Bags(["a", "b"], np.array([1, 3]), np.float32(features), labels=np.int8([0, 1]))
    logits, maps = infer_bags(fitted(bags, bags), bags, CPU)
    assert np.isfinite(logits).all()
    assert ((maps["score"] >= 0) & (maps["score"] <= 1)).all()


def test_bad_bags_are_refused(paper):
    train, val = map(LoadedBags.of, paper[:2])
    with pytest.raises(InputError, match="positive and negative"):
        Scan(24).fit(replace(train, labels=train.labels * 0), val)
    with pytest.raises(InputError, match="NaN or infinite"):
        Scan(24).fit(replace(train, features=train.features.log()), val)


@pytest.mark.parametrize("shift", [0.05, 20.0])
def test_after_a_fallback_the_scores_rank_whatever_shift_it_took(paper, shift):
    """Under the largest shift, every instance's likelihood ratio is below 1e-80."""
    train, val, test, _ = paper
    model = fitted(train, val)
    model.generative.fill_(False)
    model.shifts[0] = shift
    scores = infer_bags(model, test, CPU)[1]["score"]
    assert auroc(test.instance_labels, scores) > 0.95
    assert scores.min() > 0.01
    assert scores.max() > 0.5
    assert "fell back on Platt's scaling" in model.finding()


def test_chances_below_single_precision_keep_an_order():
    train, val, test = draw(delta=12)
    model = fitted(train, val)
    scores = infer_bags(model, test, CPU)[1]["score"][test.instance_labels == 0]
    assert len(np.unique(scores)) > 0.95 * len(scores)
    assert model.finding() == "Found a compact lesion of about 3 instances."


def test_a_window_of_one_instance_says_nothing_of_where_they_lie():
    train, val, _ = draw({"r": 1}, delta=6)
    assert fitted(train, val).finding() == "Found a signal in single instances."


def test_it_says_so_when_it_found_nothing():
    train, val, test = draw(delta=1e-6)
    model = fitted(train, val)
    assert model.finding().startswith("Found nothing")
    assert np.ptp(infer_bags(model, test, CPU)[1]["score"]) > 0.3
