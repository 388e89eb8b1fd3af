"""torchmil's DTFD and Sm-transformer at their authors' defaults, on each kind of cohort."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import bagbench
from bagbench.bags.batch import LoadedBags
from bagbench.config.registry import ModelSpec
from bagbench.config.slides import Adam
from bagbench.config.synthetic import Sgd
from bagbench.metrics import auroc
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam, sgd
from bagbench.training.checkpoint import Checkpoint
from tests.support import planted_tasks
from tests.support.planted_lesions import WIDTH, planted
from tests.support.planted_tasks import TASKS
from tests.training.test_resume import Fragile, StoppedError

pytest.importorskip("torchmil")

DTFD, SM = (ModelSpec(f"torchmil.models:{name}") for name in ("DTFDMIL", "SmTransformerABMIL"))
BUDGETS = {DTFD.name: (3e-2, 3), SM.name: (3e-4, 1)}  # a rate and the epochs
both = pytest.mark.parametrize("spec", [DTFD, SM], ids=["dtfd", "sm"])


def fitted(spec, bags, task):
    train, (rate, epochs) = LoadedBags.of(bags), BUDGETS[spec.name]
    val = replace(train, sizes=train.sizes[:9], labels=train.labels[:9])
    result = adam.fit(spec, train, val, [{"lr": rate}], Adam(epochs=epochs), 0, task=task)
    return bagbench.Model.best_of(result)


@both
def test_it_learns_from_bags_of_1_to_7_instances_and_dtfd_needs_no_positions(spec):
    train, test = (planted([1, 2, 3, 4, 5, 6, 7] * 4, seed) for seed in range(2))
    if spec is DTFD:
        train, test = (replace(bags, positions=None, step=None) for bags in (train, test))
    assert auroc(test.labels, bagbench.predict(fitted(spec, train, TWO_CLASSES), test)) > 0.9


@both
@pytest.mark.parametrize(
    ("kind", "floor"), [("classes", 0.8), ("regression", 0.6), ("survival", 0.68)]
)
def test_it_learns_every_task(spec, kind, floor):
    (train, labels), (test, truth) = planted_tasks.planted(36), planted_tasks.planted(24, 9)
    task, model = TASKS[kind], fitted(spec, replace(train, labels=labels[kind]), TASKS[kind])
    assert task.metrics[task.primary].function(truth[kind], bagbench.predict(model, test)) > floor
    if spec is DTFD and kind != "classes":  # its first tier gives the scores
        batch = LoadedBags.of(test).batch(range(24))
        assert np.corrcoef(model.network(batch).scores, batch.features[:, 3])[0, 1] > 0.8


def test_both_of_dtfds_tiers_have_the_tasks_loss():
    model = build(DTFD, WIDTH, task=TASKS["survival"])
    targets = torch.tensor([[0.3, 1.0], [1.2, 0.0]])
    batch = LoadedBags.of(planted([3, 5])).batch([0, 1]).with_labels(targets)
    each = batch.split(model.model.classifier(batch.features)[:, 0])  # in groups of one instance
    losses = [
        (hazard * f.exp() - event * f).mean()
        for f, (hazard, event) in zip(each, targets, strict=True)
    ]
    output = model(batch)
    torch.testing.assert_close(output.aux_loss, sum(losses) / 2)
    torch.testing.assert_close(output.logits, model(batch.with_labels(None)).logits)


@pytest.mark.parametrize(
    ("protocol", "settings"), [(adam, Adam(epochs=3)), (sgd, Sgd(epochs=3, batch_size=2))]
)
def test_dtfds_random_groups_follow_the_seed_even_if_resumed(protocol, settings, tmp_path):
    bags, spec = LoadedBags.of(planted([12] * 4)), replace(DTFD, options={"distill_mode": "afs"})
    cells = [{"lr": 0.01} | ({"penalty": 0.0} if protocol is sgd else {})]

    def history(checkpoint=None):
        np.random.random()  # noqa: NPY002 (the caller's own draws must not matter)
        fit = protocol.fit(spec, bags, bags, cells, settings, 0, checkpoint, task=TWO_CLASSES)
        return fit.history.to_dict("list"), fit.best_model()(bags.batch([0])).logits.item()

    with pytest.raises(StoppedError):
        history(Fragile(tmp_path / "state.pt", stop_at=2))
    assert history(Checkpoint(tmp_path / "state.pt", "same")) == history()
