"""The generator that is like a slide: its sizes, its looks, and its Bayes estimator."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from scipy.linalg import toeplitz
from scipy.special import expit, logsumexp, softmax

from bagbench import Bags, InputError, Process, bayes_log_odds, generate, instance_posterior
from bagbench.bags.store import read_bags, write_bags
from bagbench.config.root import check_config
from bagbench.scoring.posterior_match import match_maps
from bagbench.synthetic.generator import validation_bags
from bagbench.synthetic.noise import shift_vector
from bagbench.synthetic.slide import draw_tissue
from bagbench.synthetic.slide_tumour import Tumour


def slides(**settings):
    return Process(layout="slide", **settings)


def picture(positions, values):
    image = np.zeros(positions.max(axis=0)[::-1] + 1, int)
    image[positions[:, 1], positions[:, 0]] = values
    return image


def pieces(image):
    return ndimage.label(image, np.ones((3, 3)))


def tumours(positions, data):
    """Every tumour that the prior allows, one by one, as a mask with its probability."""
    prior, (x, y) = Tumour(positions, data), positions.T
    grades, size = len(prior.grades), len(x)
    steps = np.stack([y - y[:, None], x - x[:, None]], axis=2)
    discs = [(steps[:, :, None] == disc).all(axis=3).any(axis=2) for disc in prior.discs]
    for grade, centre in product(range(grades), range(size)):
        own = np.zeros((grades, np.prod(prior._grid)))
        own[grade, prior.cell[centre]] = 1
        cells = []
        for cell in np.flatnonzero(prior.near(own)[grade] == 0):
            places = np.argwhere(
                prior.fits & (prior.cell == cell) & (prior.odds[grade, :, None] > 0)
            )
            ways = [(prior.odds[grade, area], discs[grades + area][at]) for area, at in places]
            ways.append((1, np.zeros(size, bool)))
            cells.append([(odds / sum(way[0] for way in ways), mask) for odds, mask in ways])
        for held in product([(prior.grades[grade] / size, discs[grade][centre])], *cells):
            yield np.prod([chance for chance, _ in held]), sum(mask.astype(int) for _, mask in held)


# Two rows with gaps of glass, long enough for small lesions of two sizes far from the main one.
STRIP = np.array([(x, y) for y in (0, 1) for x in (0, 1, 2, 3, 5, 6, 10, 11, 17, 21) if x * y != 6])


@pytest.mark.parametrize(
    ("delta", "settings"),
    [
        (1.5, {}),
        (-0.7, {"offset": 0, "q_pos": 0.02}),
        (4.0, {"offset": 3, "sigma": 2, "mu": -5, "correlation": 0.6}),
        (8.0, {"direction": "axes", "k": 2, "correlation": -0.5}),
    ],
)
def test_estimators_agree_with_brute_force(delta, settings):
    data, size = slides(m=3, scale=0.03, **settings), len(STRIP)
    chances, masks = map(np.array, zip(*tumours(STRIP, data), strict=True))
    assert chances.sum() == pytest.approx(1)
    assert masks.max() == 1
    assert max(pieces(picture(STRIP, mask))[1] for mask in masks[::50]) >= 3
    masks, same = np.unique(np.vstack([np.zeros(size), masks]), axis=0, return_inverse=True)
    priors = np.log(np.bincount(same, [1 - data.q_pos, *data.q_pos * chances]))
    covariance = np.kron(
        data.sigma**2 * np.eye(size) + data.offset**2, toeplitz(data.correlation ** np.arange(3))
    )
    means = data.mu + np.kron(masks, shift_vector(data, delta))
    source = np.random.default_rng(0)
    for truth in (0, masks.sum(axis=1).argmax(), *source.integers(len(masks), size=2)):
        values = source.multivariate_normal(means[truth], covariance).astype(np.float32)
        residuals = values - means
        joint = priors - (residuals @ np.linalg.inv(covariance) * residuals).sum(axis=1) / 2
        made = {"data": data.model_dump(), "delta": delta}
        bags = Bags(["a"], np.array([size]), values.reshape(size, 3), STRIP, 1, settings=made)
        assert bayes_log_odds(bags)[0] == pytest.approx(logsumexp(joint[1:]) - joint[0], abs=1e-5)
        np.testing.assert_allclose(instance_posterior(bags), softmax(joint) @ masks, atol=1e-5)


def test_tumours_are_drawn_from_the_prior_that_the_estimator_is_told():
    data, source = slides(scale=0.03), np.random.RandomState(0)
    chances, masks = map(np.array, zip(*tumours(STRIP, data), strict=True))
    prior = Tumour(STRIP, data)
    drawn = np.array([prior.draw(source) for _ in range(3000)], float)
    together = masks.T * chances @ masks
    assert (abs(drawn.T @ drawn / 3000 - together) < 4 * np.sqrt(together / 3000) + 1e-3).all()


def test_estimators_are_calibrated_where_positives_are_rare():
    data = slides(m=4, scale=0.005, q_pos=0.2, tissue_sd=3, offset=2, correlation=0.5, mu=1)
    bags = generate(data, 300, 1.2, 11)
    chances, posterior = expit(bayes_log_odds(bags)), instance_posterior(bags)
    assert bags.labels.mean() == pytest.approx(0.2, abs=0.06)
    for part in np.array_split(np.argsort(chances), 4):
        error = np.sqrt((chances[part] * (1 - chances[part])).sum())
        assert abs((bags.labels - chances)[part].sum()) < 3.5 * error
    for low, high in (0.003, 0.03), (0.03, 0.5), (0.5, 0.95):
        errors = (bags.instance_labels - posterior) * ((low < posterior) & (posterior <= high))
        by_bag = np.add.reduceat(errors, bags.starts)  # a bag's patches err together
        assert abs(by_bag.sum()) < 3.5 * np.linalg.norm(by_bag)


def test_tissue_and_tumour_follow_camelyon16():
    data, source, rows = slides(m=2, scale=0.25, q_pos=1e-9), np.random.RandomState(0), []
    sizes = generate(slides(m=2, scale=0.01, q_pos=1e-9), 500, 1, 0).sizes * 100
    assert np.quantile(sizes, [0.1, 0.5, 0.9]) == pytest.approx([2900, 18_000, 39_000], rel=0.2)
    for size in np.quantile(sizes, (np.arange(20) + 0.5) / 20):
        positions, _ = draw_tissue(int(size * data.scale), 1, source)
        prior = Tumour(positions, data)
        for tumour in (prior.draw(source) for _ in range(40)):
            lesions = pieces(picture(positions, tumour))[1]
            rows.append((tumour.sum() / data.scale, lesions, tumour.mean()))
    amounts, lesions, shares = np.transpose(rows)
    for found, levels, real in (
        (amounts, [0.1, 0.25, 0.5, 0.75, 0.9], [8, 31, 250, 1500, 9500]),
        (lesions, [0.25, 0.5, 0.75], [3, 8, 24]),
    ):
        for level, value in zip(levels, real, strict=True):
            assert (found < value).mean() - 0.05 < level < (found <= value).mean() + 0.05
    assert amounts.min() > 0
    assert (shares < 0.002).mean() == pytest.approx(0.25, abs=0.05)


def test_tissue_lies_in_pieces_and_regions_and_lesions_are_round():
    source = np.random.RandomState(0)
    for _ in range(5):
        positions, kinds = draw_tissue(4000, 5, source)
        image = picture(positions, kinds + 1)
        assert np.count_nonzero(image) == 4000 < 0.8 * image.size
        assert pieces(image)[1] >= 2
        assert len(set(kinds)) >= 4
        assert (image[1:] == image[:-1])[(image[1:] > 0) & (image[:-1] > 0)].mean() > 0.8
    for disc in Tumour(positions, slides(scale=0.2)).discs:
        if len(disc) > 100:
            assert len(disc) / np.prod(np.ptp(disc, axis=0) + 1) == pytest.approx(0.785, abs=0.07)


def test_features_have_kinds_offsets_and_the_shift():
    data = slides(m=200, scale=0.001, min_patches=300, tissues=3, tissue_sd=2, offset=0.7)
    bags, plain = (generate(data, 6, delta, 3) for delta in (2.5, 0))
    flat = generate(data.model_copy(update={"tissue_sd": 0}), 6, 0, 3)
    shift = shift_vector(data, 2.5)
    assert bags.sizes.tolist() == [300] * 6
    assert (np.maximum.reduceat(bags.instance_labels, bags.starts) == bags.labels).all()
    expected = np.outer(bags.instance_labels, shift)
    np.testing.assert_allclose(bags.features - plain.features, expected, atol=1e-5)
    means = plain.features - flat.features
    assert np.linalg.matrix_rank(means, tol=0.01) == 3
    assert means.std() == pytest.approx(2, rel=0.1)
    assert abs(means @ shift).max() < 1e-4
    by_slide = flat.features.reshape(6, 300, -1)
    assert by_slide.mean(axis=1).std() == pytest.approx(0.7, rel=0.1)
    assert by_slide.std(axis=1).mean() == pytest.approx(1, rel=0.02)


def test_stored_slides_keep_their_estimator_and_show_a_row_with_tumour(tmp_path):
    bags = generate(slides(scale=0.02, q_pos=0.8), 4, 2, 0)
    write_bags(tmp_path / "bags.parquet", bags)
    posterior = instance_posterior(read_bags(tmp_path / "bags.parquet"))
    moved = replace(bags, positions=bags.positions + np.array([7, -3]))
    np.testing.assert_array_equal(posterior, instance_posterior(moved))
    shown = match_maps(bags, {"score": posterior})["score"]["truth"]
    assert shown
    assert all(any(row) and len(row) < 70 for row in shown)


def test_validation_slides_have_a_rare_positive_and_are_otherwise_as_drawn():
    data, counts = slides(scale=0.001, q_pos=0.05), set()
    for seed in range(4):
        drawn, val = generate(data, 25, 3, 1000 * seed + 1), validation_bags(data, 100, 3, seed)
        counts.add(count := drawn.labels.sum())
        assert val.labels.sum() == max(count, 1)
        assert (np.maximum.reduceat(val.instance_labels, val.starts) == val.labels).all()
        assert np.array_equal(val.features, drawn.features) == (count > 0)
    assert min(counts) == 0 < max(counts)


def test_other_generators_keep_the_settings_that_key_their_bags():
    assert list(Process(layout="grid").model_dump()) == [
        *("r", "k", "m", "s_low", "s_high", "q_pos", "mu", "sigma", "layout", "direction"),
        *("direction_seed", "correlation", "dof", "lesion", "kinds", "rule", "offset"),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *(
            ({"layout": "slide", key: value}, f"slide` has no use for {key}")
            for key, value in {"r": 3, "s_high": 50, "lesion": "diffuse", "kinds": 2}.items()
        ),
        ({"layout": "slide", "s_low": 3000}, "slide` has no use for s_low"),
        ({"layout": "slide", "dof": 3}, "slide` has no use for dof"),
        ({"layout": "slide", "rule": "co_occurrence"}, "slide` has no use for rule"),
        ({"scale": 0.1, "tissues": 2}, "no use for scale, tissues. Remove that, or set `layout"),
        ({"layout": "slide", "scale": 0}, "scale"),
        ({"layout": "slide", "m": 1}, "Raise m"),
        ({"layout": "slide", "tissue_sd": 1e4}, "tissue_sd = 10000 is too large"),
    ],
)
def test_settings_that_do_not_apply_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        check_config({"gap": {"generators": [{"name": "a", "data": data}]}})
