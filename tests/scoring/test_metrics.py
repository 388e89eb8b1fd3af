"""The metrics against scikit-learn, brute force, and cases worked out on paper."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import expit
from skimage import measure
from sklearn import calibration
from sklearn import metrics as sklearn

from bagbench import metrics
from bagbench.io.errors import InputError
from bagbench.scoring.lesions import PIXEL, lesions_at, rivals
from bagbench.scoring.localisation import (
    IGNORED,
    lesion_froc,
    patch_auroc,
    patch_froc,
    patch_precision,
    peaks,
)
from bagbench.scoring.maps import SlideMaps, read_maps, write_maps
from bagbench.tasks import TWO_CLASSES

seeds = st.integers(0, 10_000)


def arrays(*lists):
    return [np.array(values) for values in lists]


def random_slides(seed, longest=150):
    """Scores with many ties, their labels, and how often each slide counts."""
    generator = np.random.default_rng(seed)
    sizes = generator.integers(1, longest, size=5)
    labels = [(generator.random(size) < generator.choice([0, 0.3])).astype(int) for size in sizes]
    labels[0], times = np.array([0, 1, 1]), generator.integers(0, 4, size=5) | [1, 0, 0, 0, 0]
    scores = [(generator.random(len(truth)) + truth / 3).round(seed % 3 + 1) for truth in labels]
    return scores, labels, times


def repeated(slides, times):
    return [slide for slide, count in zip(slides, times, strict=True) for _ in range(count)]


@given(seeds)
def test_slide_metrics_equal_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    labels = np.append([0, 1], generator.integers(2, size=60))
    logits = generator.normal(labels - 0.5, 2)
    chances = expit(logits)
    assert TWO_CLASSES.answers(np.array(logits)[:, None])["probability"] == pytest.approx(chances)
    assert metrics.accuracy(labels, logits) == sklearn.accuracy_score(labels, chances > 0.5)
    assert metrics.auroc(labels, logits) == pytest.approx(sklearn.roc_auc_score(labels, chances))
    assert metrics.nll(labels, logits) == pytest.approx(sklearn.log_loss(labels, chances))

    confidence, correct = np.maximum(chances, 1 - chances), (chances > 0.5) == labels
    right, sure = calibration.calibration_curve(correct, confidence, n_bins=15)
    counts = np.histogram(confidence, 15, (0, 1))[0]
    expected = np.average(abs(right - sure), weights=counts[counts > 0])
    assert metrics.ece(labels, logits) == pytest.approx(expected)
    alone = [metrics.ece([label], [logit]) for label, logit in zip(labels, logits, strict=True)]
    assert metrics.ece_per_slide(labels, logits) == pytest.approx(np.mean(alone))


def test_only_the_pooled_ece_is_zero_for_a_calibrated_model():
    labels, logits = [1, 1, 1, 0], [np.log(3)] * 4  # always 75% sure, and right 3 times in 4
    assert metrics.ece(labels, logits) == pytest.approx(0)
    assert metrics.ece_per_slide(labels, logits) == pytest.approx((3 * 0.25 + 0.75) / 4)


@given(seeds)
def test_patch_auroc_equals_scikit_learns_on_any_resample(seed):
    scores, labels, times = random_slides(seed)
    pooled = (np.concatenate(repeated(slides, times)) for slides in (labels, scores))
    assert patch_auroc(scores, labels)(times) == pytest.approx(sklearn.roc_auc_score(*pooled))


@given(seeds, st.sampled_from([0.1, 0.5, 0.9, 1.3]))
def test_patch_precision_equals_scikit_learns_on_any_resample(seed, threshold):
    scores, labels, times = random_slides(seed)
    expected = [
        sklearn.precision_score(truth, values > threshold, zero_division=0)
        for values, truth in zip(repeated(scores, times), repeated(labels, times), strict=True)
        if truth.any()
    ]
    assert patch_precision(scores, labels, threshold)(times) == pytest.approx(np.mean(expected))


@given(seeds)
def test_patch_froc_equals_a_walk_along_scikit_learns_roc_curve(seed):
    scores, labels, times = random_slides(seed)
    truth, values = (np.concatenate(repeated(slides, times)) for slides in (labels, scores))
    false_rate, sensitivity, _ = sklearn.roc_curve(truth, values, drop_intermediate=False)
    per_slide = np.round(false_rate * (truth == 0).sum()) / times.sum()
    expected = [sensitivity[per_slide <= rate].max() for rate in (0.25, 0.5, 1, 2, 4, 8)]
    assert patch_froc(scores, labels)(times) == pytest.approx(np.mean(expected))


def test_patch_froc_on_paper():
    """Two slides allow ½, 1, 2, 4, 8 and 16 false positives.

    From the top, the patches are T F T F F T F F F T. So 1, 2, 2, 3, 4 and 4 of 4 are found.
    """
    scores = arrays([0.95, 0.8, 0.6, 0.5, 0.3, 0.1], [0.9, 0.7, 0.4, 0.2])
    labels = arrays([1, 1, 0, 1, 0, 1], [0, 0, 0, 0])
    assert patch_froc(scores, labels)(np.ones(2)) == pytest.approx(16 / 24)


def test_lesion_froc_on_paper():
    """Four slides allow 1, 2, 4, 8, 16 and 32 false positives. There are 4 lesions to find.

    The hits on the small lesion count neither way, the second hit on lesion 1 is no false positive,
    and the second slide's lesion 2 is never hit. From the top: L F F L F F F L. So 1, 2, 2, 3, 3
    and 3 are found.
    """
    scores = arrays([0.99, 0.98, 0.9, 0.85, 0.2, 0.5], [0.6, 0.8], [0.7, 0.4], [0.3])
    lesions = arrays([IGNORED, IGNORED, 1, 1, 2, 0], [1, 0], [0, 0], [0])
    assert lesion_froc(scores, lesions, [2, 2, 0, 0])(np.ones(4)) == pytest.approx(14 / 24)


def test_a_constant_map_has_defined_scores():
    maps = SlideMaps({"score": np.full(40, 0.025)})
    scores, labels, once = [maps.scaled()["score"]], [np.arange(40) < 5], np.ones(1)
    assert scores[0].tolist() == [0] * 40
    assert patch_auroc(scores, labels)(once) == 0.5
    assert patch_precision(scores, labels, 0.1)(once) == 0
    assert patch_froc(scores, labels)(once) == 0


def test_without_tumour_or_without_slides_no_number_is_made_up():
    for scores, labels in [(arrays([0.3, 0.9]), arrays([0, 0])), ([], [])]:
        once = np.ones(len(scores))
        assert np.isnan(patch_auroc(scores, labels)(once))
        assert np.isnan(patch_froc(scores, labels)(once))
        assert np.isnan(patch_precision(scores, labels, 0.5)(once))
    assert np.isnan(lesion_froc(arrays([0.9]), arrays([IGNORED]), [0])(np.ones(1)))


def test_lesions_on_paper():
    """At 0.5 µm a pixel, growing adds 75 px all round, and 275 µm are 550 px."""
    disc = shapely.Point(0, 0).buffer
    tumour = shapely.union_all(
        [
            disc(2000) - disc(1500),  # a ring, whose hole is filled
            shapely.Point(5000, 0).buffer(180),  # 510 px across once grown: ignored
            shapely.Point(7000, 0).buffer(220),  # 590 px: scored
            shapely.Point(9000, 0).buffer(100),  # these two grow into one, 690 px long
            shapely.Point(9320, 0).buffer(100),
            shapely.Point(12000, 0).buffer(2),  # far smaller than a pixel of the mask
        ]
    )
    x = [0, 2050, 2110, 5000, 7000, 9000, 9160, 9320, 12000, -9000]
    under, count = lesions_at(np.array([x, [0] * len(x)]).T, tumour, mpp=0.5)
    assert count == 3
    assert under.tolist() == [1, 1, 0, IGNORED, 2, 3, 3, 3, IGNORED, 0]


def test_lesions_equal_the_challenges_recipe_on_a_raster():
    generator = np.random.default_rng(0)
    centres, radii = generator.uniform(20, 280, (25, 2)), generator.uniform(2, 18, 25)
    tumour = shapely.union_all(shapely.buffer(shapely.points(centres), radii))
    y, x = np.mgrid[:310, :310] + 0.5
    near = ndimage.distance_transform_edt(~shapely.contains_xy(tumour, x, y)) < 37.5 / PIXEL
    regions = measure.label(ndimage.binary_fill_holes(near), connectivity=2)
    small = [r.label for r in measure.regionprops(regions) if r.axis_major_length < 275 / PIXEL]

    under, count = lesions_at(np.stack([x.ravel(), y.ravel()], axis=1), tumour, mpp=PIXEL)
    assert small
    assert count == regions.max() - len(small) > 1
    expected = np.where(np.isin(regions, small), IGNORED, regions > 0).ravel()
    assert np.mean(under.clip(max=1) == expected) > 0.985  # they differ along the rims only


def test_outlines_larger_than_any_slide_are_refused():
    with pytest.raises(InputError, match="Check their coordinates"):
        lesions_at(np.zeros((1, 2)), shapely.box(0, 0, 1e9, 1e9), mpp=0.25)


@given(seeds, st.integers(1, 3))
def test_peaks_are_the_maxima_of_a_dense_filter(seed, radius):
    generator = np.random.default_rng(seed)
    dense = np.where(generator.random((9, 9)) < 0.7, generator.random((9, 9)), -1)
    y, x = np.nonzero(dense >= 0)
    expected = dense == ndimage.maximum_filter(dense, 2 * radius + 1, mode="constant", cval=-1)
    found = peaks(dense[y, x], rivals(np.stack([x, y], axis=1) * 256, 256, radius))
    assert found.tolist() == expected[y, x].tolist()


def test_a_plateau_has_one_peak():
    places = np.array([divmod(index, 4) for index in range(16)])
    assert peaks(np.ones(16), rivals(places, 1, 1)).sum() == 1


def test_uncertainties_are_scaled_together_and_absolute_attention_not_at_all():
    values = {"score": [0.2, 0.4], "total_uncertainty": [0.3, 0.5], "data_uncertainty": [0.2, 0.3]}
    values = {name: np.array(v) for name, v in {**values, "model_uncertainty": [0.1, 0.2]}.items()}
    scaled = SlideMaps(values, absolute=True).scaled()
    np.testing.assert_allclose(
        list(scaled.values()), [[0.2, 0.4], [0.5, 1], [0.25, 0.5], [0, 0.25]]
    )
    assert SlideMaps(values).scaled()["score"].tolist() == [0, 1]
    assert SlideMaps(values).ranked()["score"].tolist() == [0.2, 0.4]


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize("names", [["score"], []])
def test_maps_read_back(tmp_path, placed, names):
    def maps(size):
        where = (np.arange(2 * size).reshape(size, 2), 256) if placed else ()
        return SlideMaps({name: np.arange(size) / 2 for name in names}, True, *where)

    slides = {"1e5": maps(3), "001": maps(1)}
    write_maps(tmp_path / "maps.parquet", slides)
    found = read_maps(tmp_path / "maps.parquet")
    np.testing.assert_equal(
        {s: vars(m) for s, m in found.items()}, {s: vars(m) for s, m in slides.items()}
    )
