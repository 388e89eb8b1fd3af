import pytest

from bagbench.config.synthetic import ShiftedMean
from bagbench.studies.shifted_mean.handcrafted import score_handcrafted

MODELS = ["bayes", "max_pred", "mean_pred", "abmil_pred", "abmil_conv_pred", "transmil"]


@pytest.mark.parametrize(
    ("r", "delta", "published"),  # read off Figs B.1–B.3 of Harvey et al.
    [
        (1, 2.0, [0.705, 0.687, 0.607, 0.706, 0.706, 0.701]),
        (3, 1.0, [0.707, 0.622, 0.657, 0.660, 0.693, 0.688]),
        (3, 2.0, [0.940, 0.840, 0.786, 0.881, 0.937, 0.928]),
        (5, 2.0, [0.989, 0.909, 0.899, 0.946, 0.987, 0.983]),
    ],
)
def test_scores_match_the_paper(r, delta, published):
    scores = score_handcrafted(ShiftedMean(r=r), [delta], 1000).set_index("model")["test_auroc"]
    assert scores[MODELS].tolist() == pytest.approx(published, abs=0.01)


@pytest.mark.parametrize("r", [2, 4, 9])
def test_the_convolution_helps_in_other_settings(r):
    data = ShiftedMean(r=r, k=2, m=20, mu=3.0)
    scores = score_handcrafted(data, [1.0], 1000).set_index("model")["test_auroc"]
    assert scores["abmil_conv_pred"] > scores["abmil_pred"] > 0.7
    assert ("transmil" in scores) == (r <= 7)


def test_the_same_problem_in_other_units_scores_the_same():
    plain = score_handcrafted(ShiftedMean(m=16), [2.0], 200)
    rescaled = score_handcrafted(ShiftedMean(m=16, mu=3, sigma=0.05), [0.1], 200)
    assert rescaled["test_auroc"].tolist() == pytest.approx(plain["test_auroc"].tolist())
