"""The compiled kernels, against autograd in double precision."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bagbench.bags.batch import LoadedBags
from bagbench.config.registry import ModelSpec
from bagbench.config.synthetic import Grid, Sgd
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training import fused, sgd
from bagbench.training.checkpoint import Checkpoint
from bagbench.training.fused.series import Scores
from bagbench.training.fused.trainer import FusedTrainer
from tests.training.test_resume import Fragile, StoppedError

SPECS = [
    *map(ModelSpec, ["max_pred", "mean_pred", "max_emb", "abmil_pred", "smap_pred"]),
    ModelSpec("abmil_conv_pred"),
    ModelSpec("abmil_conv_pred", {"kernel": 7, "hidden": 5}),
    ModelSpec("smap_pred", {"average": "smoothed", "iterations": 1, "hidden": 1}),
]
every_model = pytest.mark.parametrize("spec", SPECS, ids=lambda s: f"{s.name}{s.options or ''}")
CELLS = [{"lr": 0.1, "penalty": 1.0}, {"lr": 0.3, "penalty": 0.01}, {"lr": 0.01, "penalty": 0.0}]


def make_bags(count, seed, width=13, rows=1):
    """Bags of 1 to 40 instances, at places with gaps, some of which two instances share."""
    random = np.random.default_rng(seed)
    sizes = np.r_[1, random.integers(1, 41, count - 1)]
    features = torch.from_numpy(random.normal(0.2, 1, (sizes.sum(), width))).float()
    places = random.integers(0, [40 // rows, rows], (sizes.sum(), 2))
    return LoadedBags(features, sizes, torch.from_numpy(places), np.arange(count) % 2)


@every_model
@pytest.mark.parametrize(("norm", "rows", "copies"), [("l1", 1, 1), ("l2", 6, 12)])
def test_steps_and_validation_match_autograd(spec, norm, rows, copies):
    cells, protocol = CELLS * copies, Sgd(epochs=2, batch_size=16, penalty_norm=norm, clip=0.5)
    torch.manual_seed(0)
    network = build(spec, 13, len(cells), task=TWO_CLASSES)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    exact = copy.deepcopy(network).double()
    parts = [sgd._summarised(network, make_bags(n, n, rows=rows)) for n in (50, 120)]
    assert fused.covers(network, *parts, TWO_CLASSES)
    ours = FusedTrainer(network, *parts, cells, protocol)
    parts = [replace(part, features=part.features.double()) for part in parts]
    plain = sgd.PlainTrainer(exact, *parts, sgd.StackedSgd(exact, cells, protocol, TWO_CLASSES))
    plain._targets = plain._targets.double()
    for epoch in sgd.epochs(50, protocol, torch.Generator()):
        seen = [trainer.learn(epoch, lambda: None) for trainer in (ours, plain)]
        np.testing.assert_allclose(*seen, atol=2e-5)
        np.testing.assert_allclose(ours.validate(), plain.validate(), atol=2e-5)
    close = {"atol": 2e-5, "rtol": 0, "check_dtype": False}
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), **close)
    torch.testing.assert_close(
        dict(network.named_parameters()), dict(exact.named_parameters()), **close
    )
    batch = parts[1].batch(np.arange(120))
    handed_back = network.double().eval()(batch).logits
    torch.testing.assert_close(handed_back, exact.eval()(batch).logits, **close)


def scores_and_exact(x, w, b, u, g):
    ours = Scores(x, w, b, u, 32)
    gradients = [np.zeros_like(w) for _ in range(3)]
    found = [ours.values, ours.back(g, *gradients), *gradients]
    x, w, b, u = inputs = [torch.tensor(a).double().requires_grad_() for a in (x, w, b, u)]
    values = (u * torch.tanh(x[:, None] * w + b)).sum(1)
    exact = [values.detach(), *torch.autograd.grad(values, inputs, torch.tensor(g).double())]
    return ours, found, [value.numpy() for value in exact]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 700), st.floats(-30, 30))
def test_the_series_is_as_exact_as_float32_at_any_range_and_steepness(seed, count, centre):
    random = np.random.default_rng(seed)
    spread, steepness = np.r_[0, np.geomspace(1e-4, 300, 31)], 10 ** random.uniform(-1, 0.5, 32)
    x = centre + spread * random.uniform(-1, 1, (count, 32))
    w, u = steepness * random.uniform(-1, 1, (8, 32)), random.uniform(-1, 1, (8, 32))
    b, g = random.uniform(-1, 1, (8, 32)) - w * centre, random.normal(size=(count, 32))
    _, found, exact = scores_and_exact(*(a.astype(np.float32) for a in (x, w, b, u, g)))
    reach = 1 + np.abs(x).max(0)
    rounding = 1e-6 * (1 + steepness * reach)  # of wx + b itself, in float32
    sums = np.sqrt(count) * 4
    scales = [8, 8 * 4 * steepness, sums * reach, sums, sums]
    for ours, theirs, scale in zip(found, exact, scales, strict=True):
        assert (np.abs(ours - theirs) <= rounding * scale).all()


def test_only_the_cells_that_no_series_suits_are_evaluated_directly():
    x = np.linspace(-1, 1, 640, dtype=np.float32)[:, None].repeat(32, 1)
    x[:, 1] *= 10
    x[:, 2] *= 100
    x[5, 3], x[5, 4] = np.nan, np.inf
    ones = np.ones((1, 32), np.float32)
    with np.errstate(all="ignore"):
        scores = Scores(x, ones, 0 * ones, ones, 32)
    assert 0 < scores.terms[0] < scores.terms[1]
    assert not scores.terms[2:5].any()
    np.testing.assert_allclose(scores.values, np.tanh(x), atol=2e-6)


@every_model
def test_a_cell_is_the_same_to_the_bit_alone_in_a_grid_and_resumed(spec, tmp_path):
    train, val, cells = make_bags(40, 0), make_bags(20, 1), [*Grid().cells(), CELLS[1]]

    def fit(cells, checkpoint=None):
        return sgd.fit(
            spec, train, val, cells, Sgd(epochs=4, batch_size=16), 0, checkpoint, task=TWO_CLASSES
        )

    with pytest.raises(StoppedError):
        fit(cells, Fragile(tmp_path / "state.pt", stop_at=2))
    together = fit(cells, Checkpoint(tmp_path / "state.pt", "same"))
    for alone in (fit([cells[6]]), fit([cells[32]])):
        ((name, state),) = alone.weights.states.items()
        rows = together.history[together.history["cell"] == name]
        assert rows.to_dict("list") == alone.history.to_dict("list")
        torch.testing.assert_close(together.weights.states[name], state, atol=0, rtol=0)


def test_what_the_kernels_do_not_compute_is_left_to_autograd():
    bags, network = make_bags(4, 0), build(ModelSpec("max_pred"), 13, task=TWO_CLASSES)
    doubles = replace(bags, features=bags.features.double())
    subclass = type("Mine", (type(network),), {})(13, 1, "pred")
    assert not fused.covers(network, doubles, doubles, TWO_CLASSES)
    assert not fused.covers(network, bags, make_bags(4, 0, width=12), TWO_CLASSES)
    assert not fused.covers(subclass, bags, bags, TWO_CLASSES)
    assert not fused.covers(
        build(ModelSpec("abmil_emb"), 13, task=TWO_CLASSES), bags, bags, TWO_CLASSES
    )
