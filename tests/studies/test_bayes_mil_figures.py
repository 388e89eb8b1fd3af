"""What the pictures of the slide study show."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

from bagbench.report.scene import Scene
from bagbench.report.style import drawing, keep_within
from bagbench.scoring.maps import percentiles
from bagbench.studies.bayes_mil.distributions import logit_normal


def test_a_log_axis_is_labelled_in_plain_numbers():
    with drawing([], pd.DataFrame(), 2) as figure:
        figure.subplots().semilogy([0.01, 1e6])
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels(which="both")]
    assert {"0.01", "1,000,000"} <= set(labels)
    assert "$" not in "".join(labels)


def test_a_perfect_accuracy_gets_no_tick_above_one():
    axes = Figure().subplots()
    axes.plot([1, 1])
    keep_within(axes, 1)
    assert max(tick for tick in axes.get_yticks() if tick <= axes.get_ylim()[1]) == pytest.approx(1)


@pytest.mark.parametrize("prior", [(-5, -1), (0, 3)])
def test_a_priors_density_is_that_of_a_gaussians_sigmoid(prior):
    logits = np.linspace(-9, 9, 2001)
    mass = np.trapezoid(logit_normal(expit(logits), *prior), expit(logits))
    gaussian = stats.norm(prior[0], np.exp(prior[1] / 2))
    assert mass == pytest.approx(gaussian.cdf(9) - gaussian.cdf(-9), abs=1e-3)


def test_a_percentile_is_blind_to_a_models_scale_and_keeps_a_quiet_slide_dark():
    quiet, loud = np.array([1.0, 2, 2]), np.array([2.0, 8])
    for scale in (np.log, np.sqrt):
        assert percentiles(scale(quiet), map(scale, [quiet, loud])).tolist() == [0, 0.2, 0.2]
    assert percentiles(loud, [quiet, loud]).tolist() == [0.2, 0.8]


def drawn(positions, values):
    axes = Figure().subplots()
    Scene(np.array(positions), 100).draw(axes, values)
    return axes.images[0].get_array().filled(-1), axes.images[0].get_extent()


def test_a_patch_is_drawn_where_it_lies():
    grid, extent = drawn([[500, 200], [700, 200], [500, 300]], [0.1, 0.2, 0.3])
    assert grid.tolist() == [[0.1, -1, 0.2], [0.3, -1, -1]]
    assert list(extent) == [500, 800, 400, 200]


def test_a_vast_sparse_slide_keeps_its_hottest_patch_in_a_bounded_picture():
    grid, _ = drawn([[0, 0], [100, 0], [10**9, 10**8]], [0.9, 0.1, 0.2])
    assert max(grid.shape) <= 2001
    assert grid[0, 0] == 0.9
