"""Shortcuts that only some shapes take, against the plain way to the same answer."""

import pytest
import torch

from bagbench.bags.batch import Batch
from bagbench.config.synthetic import Sgd
from bagbench.models import smoothing
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training import sgd
from tests.models.test_stacked_models import CELLS, WIDTH, every_model, labelled, make_bags


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("alphas", [[0.3, 0.8], [0.0, 1.0]])
def test_one_matrix_per_bag_equals_the_iteration(steps, alphas, monkeypatch):
    torch.manual_seed(0)
    places = torch.cartesian_prod(torch.arange(4), torch.arange(4))
    sizes = torch.tensor([9, 1, 5])
    positions = torch.cat([places[torch.randperm(16)[:size]] for size in sizes])
    f = torch.randn(15, 2, 3, dtype=torch.float64, requires_grad=True)
    alpha = torch.tensor(alphas, dtype=torch.float64)[:, None].requires_grad_()
    graph = smoothing.Graph(Batch(f.flatten(1), sizes, positions))

    def answer(threshold):
        monkeypatch.setattr(smoothing, "_DENSE_VALUES", threshold)
        g = graph.smooth(f, alpha, steps)
        return g, *torch.autograd.grad(g.sin().sum(), [f, alpha])

    torch.testing.assert_close(answer(1), answer(100), atol=1e-12, rtol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@every_model
def test_a_step_never_waits_for_the_gpu(spec):
    bags = make_bags(dtype=torch.float32, device="cuda")
    optimiser = sgd.StackedSgd(
        build(spec, WIDTH, len(CELLS), task=TWO_CLASSES).cuda(), CELLS, Sgd(), TWO_CLASSES
    )
    warm_up, batch = labelled(bags, [0, 1]), labelled(bags, [5, 2, 9])
    optimiser.step(warm_up)
    torch.cuda.set_sync_debug_mode("error")
    try:
        logits = optimiser.step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert logits.isfinite().all()
