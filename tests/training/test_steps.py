"""A slide model's training step, against the same step written plainly."""

import numpy as np
import pytest
import torch

from bagbench.bags.batch import LoadedBags
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training.adam import train_epoch
from tests.support.planted_lesions import WIDTH, small


@pytest.mark.parametrize(
    ("bags", "moved"),
    [([0], [True, False]), ([1], [False, True]), ([0, 1], [True, True]), ([2, 0], [True, False])],
)
def test_adam_moves_only_the_instance_heads_that_a_step_teaches(bags, moved):
    """The third bag has one patch, and so no instance loss."""
    torch.manual_seed(0)
    model = build(small("clam"), WIDTH, task=TWO_CLASSES)
    source = LoadedBags(torch.randn(13, WIDTH), np.array([6, 6, 1]), None, np.array([0, 1, 1]))
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=0.1)
    train_epoch(
        model, optimiser, source, [np.array([0, 1])], TWO_CLASSES
    )  # gives both heads momentum
    before = [head.weight.clone() for head in model.instance_heads]
    train_epoch(model, optimiser, source, [np.array(bags)], TWO_CLASSES)
    after = [head.weight for head in model.instance_heads]
    assert [not torch.equal(*pair) for pair in zip(before, after, strict=True)] == moved
