"""The sub-bag attention model. The tests of every slide model and of every task cover it too."""

import numpy as np
import pytest
import torch

from bagbench.bags.batch import Batch, LoadedBags, in_order
from bagbench.config.registry import ModelSpec
from bagbench.config.root import check_config
from bagbench.metrics import auroc
from bagbench.models.build import build
from bagbench.plan.resources import slide_passes
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam
from tests.support.planted_lesions import planted
from tests.support.planted_tasks import TASKS


def model_of(width, task=TWO_CLASSES, **options):
    torch.manual_seed(0)
    model = build(ModelSpec("subbag", {"hidden": 3, "dropout": 0, **options}), width, task=task)
    torch.nn.init.normal_(model.classifier.weight)
    return model


def training(protocol="recommended", model="subbag", **settings):
    """Also as it is when the run's `config.yaml` is read again."""
    cohort = {"name": "c", "source": "features", "path": "in", "protocol": protocol}
    config = check_config({"slides": {"cohorts": [cohort], "models": [model], **settings}})
    first, again = (
        own.slides.of(own.slides.cohorts[0]).training(model)
        for own in (config, check_config(config.model_dump(mode="json")))
    )
    assert first == again
    return first


@pytest.mark.parametrize("task", [TWO_CLASSES, TASKS["classes"]])
@pytest.mark.parametrize(
    ("width", "subsets"),
    [(8, ["0123", "2345", "4567", "6701"]), (5, ["0123", "2340", "4012"]), (3, ["012"])],
)
def test_a_prediction_is_the_mean_over_overlapping_subsets(width, subsets, task):
    model, x = model_of(width, task, subset=4).eval(), torch.randn(7, width)
    logits, attention = [], []
    for subset in subsets:
        seen = torch.zeros(width).index_fill_(0, model.order[list(map(int, subset))], 1)
        signal, opening = model.branches(x * seen).chunk(2, dim=1)
        attention.append(model.attend(signal.tanh() * opening.sigmoid())[:, 0].softmax(0))
        logits.append(model.classifier(attention[-1] @ x))
    output = model(Batch(x, torch.tensor([7])))
    torch.testing.assert_close(output.logits.flatten(), torch.stack(logits).mean(0))
    torch.testing.assert_close(output.scores, torch.stack(attention).mean(0))


@pytest.mark.parametrize(
    ("sizes", "share", "used"),
    [([2, 10, 40], 0.5, [2, 5, 5]), ([1], 0.5, [1]), ([3, 4, 8, 9], 1, [3, 4, 6, 6])],
)
def test_a_step_takes_random_parts_of_its_bags_and_features(sizes, share, used):
    model, rows, columns = model_of(8, subset=3, share=share), 0, 0
    for _ in range(100):
        model.zero_grad()
        batch = Batch(torch.randn(sum(sizes), 8, requires_grad=True), torch.tensor(sizes))
        model(batch).logits.sum().backward()
        taken, seen = batch.features.grad.any(1), model.branches.weight.grad.any(0)
        assert [int(bag.sum()) for bag in batch.split(taken)] == used
        assert seen.sum() == (3 if max(used) > 1 else 0)
        assert model.classifier.weight.grad.all()
        rows, columns = rows + taken, columns + seen
    assert rows.all()
    assert columns.all() or max(used) == 1


@pytest.mark.parametrize("protocol", ["recommended", "published"])
def test_it_has_its_own_batch_and_rates_unless_others_are_given(protocol):
    own = training(protocol)
    assert (own.protocol.batch_size, own.cells) == (16, [{"lr": 3e-3}, {"lr": 3e-4}])
    given = {"batch_size": 1, "grid": {"lr": [1e-4]}}
    for settings in (given, {"overrides": [{"models": ["subbag"], **given}]}):
        own = training(protocol, **settings)
        assert (own.protocol.batch_size, own.cells) == (1, [{"lr": 1e-4}])
    assert training(protocol, "clam").protocol.batch_size == 1


def test_merely_listed_it_learns_from_a_small_cohort_and_finds_the_lesions():
    train, val, test = (planted([36] * 24, seed, shift=2.0) for seed in range(3))
    own, parts = training(epochs=30), map(LoadedBags.of, (train, val))
    model = adam.fit(own.spec, *parts, own.cells, own.protocol, 0, task=TWO_CLASSES).best_model()
    with torch.no_grad():
        (output,) = map(model, in_order(LoadedBags.of(test)))
    assert auroc(test.labels, output.logits.numpy()) > 0.95
    tumour = np.repeat(test.labels, test.sizes) == 1
    assert auroc(test.instance_labels[tumour], output.scores.numpy()[tumour]) > 0.9


def test_a_cluster_is_asked_for_the_memory_of_a_batch():
    one, many = (slide_passes("subbag", [70] * 99, 9, 0, False, size) for size in (1, 16))
    assert many.megabytes == pytest.approx(16 * one.megabytes)
