"""Every model on every task."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import bagbench
from bagbench.bags.batch import LoadedBags
from bagbench.bags.stream import StreamedBags
from bagbench.config.registry import MODELS, ModelSpec, require_task
from bagbench.config.slides import Adam
from bagbench.io.errors import InputError
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam
from tests.support.planted_lesions import small, write_each
from tests.support.planted_tasks import TASKS, planted

OWN = """
import torch
from torch import nn
import bagbench

class One(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score = nn.Linear(width, 1)
    def forward(self, batch):
        scores = self.score(batch.features).squeeze(1)
        return bagbench.Output(batch.pad(scores).mean(1), scores)

class Many(nn.Module):
    def __init__(self, width, outputs):
        super().__init__()
        self.score = nn.Linear(width, outputs)
    def forward(self, batch):
        return batch.pad(self.score(batch.features)).mean(1)

class Direct(bagbench.SelfFitting):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("weight", torch.zeros(width))
    def fit(self, train, val):
        batch = train.batch(range(len(train.sizes)))
        labels = torch.tensor(train.labels).float().reshape(len(batch), -1)[:, -1]
        self.weight.copy_((labels - labels.mean()) @ batch.pad(batch.features).mean(1))
    def forward(self, batch):
        return batch.pad(batch.features @ self.weight).mean(1) / self.weight.norm()

class Extras(One):
    def forward(self, batch):
        output = super().forward(batch)
        told = torch.tensor(float(batch.labels is not None))
        return bagbench.Output(output.logits, output.scores, told, {"mine": -output.scores})

class Logs(One):
    def forward(self, batch):
        return super().forward(batch).logits + batch.pad(batch.features[:, 0]).log().sum(1)

class Roots(One):
    def forward(self, batch):
        return (super().forward(batch).logits * 0).sqrt()

class Empty(Direct):
    def fit(self, train, val): ...
"""
OPTIONS = {"transmil": {"heads": 2}}
NAMES = [name for name, model in MODELS.items() if model.competes and not model.two_classes_only]
NAMES += ["task_models:One", "task_models:Many", "task_models:Direct", "torchmil.models:ABMIL"]
FLOORS = {"classes": 0.9, "regression": 0.6, "survival": 0.68}


@pytest.fixture(autouse=True)
def own_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("task_models.py").write_text(OWN)


def fitted(name, kind, shuffle=None, count=45, epochs=3, seed=0):
    sources = []
    for stream, size in enumerate((count, 24)):
        bags, labels = planted(size, stream)
        own = labels[kind] if shuffle is None else shuffle.permutation(labels[kind])
        sources.append(LoadedBags.of(replace(bags, labels=own)))
    spec, rate = (
        small(name, **OPTIONS.get(name, {})),
        0.03 if "_pred" in name or "_emb" in name else 0.01,
    )
    return adam.fit(spec, *sources, [{"lr": rate}], Adam(epochs=epochs), seed, task=TASKS[kind])


def scored(model, kind, count=90):
    (bags, labels), task = planted(count, 9), TASKS[kind]
    return float(task.metrics[task.primary].function(labels[kind], bagbench.predict(model, bags)))


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("name", NAMES)
def test_every_model_learns_a_planted_signal_and_loads_again(name, kind):
    fitted(name, kind).write("history", "weights")
    assert scored(bagbench.load_model("weights", model=name), kind) > FLOORS[kind]


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("name", ["logistic", "clam"])
def test_shuffled_labels_score_at_chance(name, kind):
    """Each fit leans on the planted feature one way or the other, so their mean is chance."""
    fits = (fitted(name, kind, np.random.default_rng(seed), 24, 1, seed) for seed in range(12))
    scores = [scored(bagbench.Model.best_of(fit), kind) for fit in fits]
    chance = 0 if kind == "regression" else 0.5
    assert abs(np.mean(scores) - chance) < 3 * np.std(scores, ddof=1) / len(scores) ** 0.5
    assert np.mean(scores) < FLOORS[kind] - 0.05


@pytest.mark.parametrize("name", ["logistic", "mean_pred"])
def test_a_number_is_predicted_in_its_own_unit(name):
    bags, labels = planted(50, 9)
    predicted = bagbench.predict(bagbench.Model.best_of(fitted(name, "regression")), bags)
    assert np.abs(predicted - labels["regression"]).mean() < 400  # of 5000 ± 1000


@pytest.mark.parametrize("name", ["logistic", "max_pred", "task_models:One"])
def test_each_class_has_a_map_that_finds_its_own_patches(name):
    bags, labels = planted(30, 9)
    model = fitted(name, "classes").best_model()
    with torch.no_grad():
        output = model(LoadedBags.of(bags).batch(range(30)))
    top_row = np.tile(np.arange(9) < 3, 30)
    for index, class_name in enumerate("abc"):
        truth = top_row & np.repeat(labels["classes"] == index, 9)
        assert bagbench.auroc(truth, output.maps[f"class_{class_name}"]) > 0.9
    assert bagbench.auroc(top_row, output.scores) > 0.85


@pytest.mark.parametrize("kind", TASKS)
def test_a_model_written_for_two_classes_keeps_its_extras_and_sees_no_other_labels(kind):
    bags, labels = planted(6)
    task = TASKS[kind].fitted(labels[kind])
    batch = LoadedBags.of(bags).batch(range(6))
    model = build(ModelSpec("task_models:Extras"), bags.features.shape[1], task=task)
    output = model(replace(batch, labels=torch.as_tensor(task.targets(labels[kind]))))
    assert output.aux_loss == (kind == "classes")
    torch.testing.assert_close(output.maps["mine"], -output.scores)


def test_a_model_of_two_classes_is_refused_with_those_that_work():
    with pytest.raises(InputError, match=r"alone scan is defined.*any of: max_pred.*clam"):
        require_task(["clam", "scan"], TASKS["survival"], "the cohort")


def test_a_patients_bag_has_no_neighbours_across_slides(tmp_path):
    bags = planted(2)[0]
    pooled = StreamedBags([write_each(tmp_path, bags)]).batch([0])
    near = pooled.neighbours([(dx, dy) for dx in range(-16, 17) for dy in range(-2, 3)])
    np.testing.assert_array_equal(pooled.features, bags.features)
    assert pooled.sizes.tolist() == [18]
    assert [set(row[row >= 0].tolist()) for row in near] == [{*range(9)}] * 9 + [
        {*range(9, 18)}
    ] * 9


@pytest.mark.parametrize("name", ["abmil_conv_pred", "transmil", "transmil_nystrom"])
def test_no_convolution_along_the_order_spans_two_slides(name, tmp_path):
    files = write_each(tmp_path, planted(3)[0])
    batch = StreamedBags([files[:2], files[2]]).batch([0, 1])
    options = {"heads": 1} if name == "transmil" else {}
    model = build(small(name, **options), batch.features.shape[1], task=TWO_CLASSES).eval()
    # Once attention among the patches is taken out, convolutions alone bring two together.
    if name == "transmil":
        for key, value in model.first.named_parameters():
            value.data.mul_("out" not in key)
    elif name == "transmil_nystrom":
        model.first.qkv.weight.data[: 2 * model.first.qkv.in_features] = 0
    changed = batch.features.clone()
    changed[9] += torch.arange(changed.shape[1])  # the second slide's first patch

    def spread(batch):
        """How unevenly that change moves the first slide's patches."""
        if name == "transmil_nystrom":
            seen = []
            hook = model.first.register_forward_hook(lambda *call: seen.append(call[2][0][1:10]))
            model(batch), model(replace(batch, features=changed))
            hook.remove()
            return (seen[0] - seen[2]).std(dim=0).max()
        before, after = (
            model(replace(batch, features=f)).scores for f in (batch.features, changed)
        )
        return (before[:9] / after[:9]).std()

    assert spread(batch) < 1e-5 < spread(replace(batch, slide_sizes=None))
    alone = model(StreamedBags([files[2]]).batch([0])).logits
    torch.testing.assert_close(model(batch).logits[1:], alone)


@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("Logs", "logits before any"),
        ("Roots", "gradients for `score.weight`"),
        ("Empty", "logits for the val"),
    ],
)
def test_a_models_own_nan_is_not_blamed_on_the_rate(name, what):
    bags, labels = planted(20)
    bags = replace(bags, labels=labels["classes"] % 2)
    source = LoadedBags.of(bags)
    with pytest.raises(InputError, match=f"{name} gives NaN or infinite {what}.*its code"):
        adam.fit(
            ModelSpec(f"task_models:{name}"),
            source,
            source,
            [{"lr": 1e-4}],
            Adam(epochs=1),
            0,
            task=TWO_CLASSES,
        )
    with pytest.raises(InputError, match=f"{name} gives NaN"):
        bagbench.fit(
            f"task_models:{name}", bags, bags, grid={"lr": [1e-4], "penalty": [0]}, steps=2
        )
