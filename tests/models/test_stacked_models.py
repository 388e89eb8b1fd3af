"""The stacked models and their optimiser, against the plain reference."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

from bagbench.bags.batch import Batch, LoadedBags
from bagbench.config.registry import ModelSpec
from bagbench.config.synthetic import PAPER_MODELS, Sgd, ShiftedMean
from bagbench.models import attention
from bagbench.models.build import build
from bagbench.models.interface import cell_state
from bagbench.synthetic.generator import generate
from bagbench.tasks import TWO_CLASSES
from bagbench.training import sgd
from bagbench.training.seeding import seeded
from benchmarks import reference

WIDTH = 16
CELLS = [{"lr": 0.1, "penalty": 1.0}, {"lr": 0.3, "penalty": 0.01}, {"lr": 0.01, "penalty": 0.0}]
SPECS = [
    *(ModelSpec(name) for name in [*PAPER_MODELS, "abmil_conv_pred"]),
    ModelSpec("abmil_conv_pred", {"kernel": 5, "hidden": 7}),
    ModelSpec("smap_pred", {"average": "smoothed", "iterations": 3}),
    ModelSpec("smap_emb", {"average": "smoothed"}),
    ModelSpec("transmil", {"heads": 2}),
]
every_model = pytest.mark.parametrize("spec", SPECS, ids=lambda s: f"{s.name}{s.options or ''}")


def make_bags(n=24, stream=0, dtype=torch.float64, device="cpu"):
    data = ShiftedMean(r=1, m=WIDTH, s_low=1, s_high=9, mu=0.3)
    bags = LoadedBags.of(generate(data, n, 2.0, stream), device)
    return replace(bags, features=bags.features.to(dtype))


def labelled(bags, indices):
    return replace(bags.batch(indices), labels=torch.tensor(bags.labels[indices]).to(bags.features))


def scattered(spec, cells):
    """A model whose cells differ, with no weight left at exactly 0, where L1 has its kink."""
    torch.manual_seed(0)
    model = build(spec, WIDTH, cells, task=TWO_CLASSES).double()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def reference_state(spec, state):
    renamed = {}
    for name, value in state.items():
        name = name.removeprefix("attention.").replace("qkv_", "attention.in_proj_")
        name = re.sub(r"(first|last)\.out", r"\1.attention.out_proj", name)
        if spec.name.startswith("smap") and re.fullmatch(r"(hidden|out)\.(weight|u|v)", name):
            layer, part = name.split(".")
            value = value if part == "weight" else value[..., 0]
            part = "original" if part == "weight" else f"0._{part}"
            name = f"{layer}.parametrizations.weight.{part}"
        renamed[name] = value[0]
    return renamed


def twin(spec, model, cell):
    plain = reference.build(spec.name, WIDTH, **spec.options).to(next(model.parameters()).dtype)
    plain.load_state_dict(reference_state(spec, cell_state(model, cell)))
    return plain


@every_model
@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_cells_trained_together_match_the_reference(spec, norm, monkeypatch):
    monkeypatch.setattr(attention, "_CACHED_VALUES", 12_000)  # blocks of one or two cells
    bags, model = make_bags(), scattered(spec, len(CELLS))
    plain = [
        reference.Trainer(twin(spec, model, index), **cell, penalty_norm=norm)
        for index, cell in enumerate(CELLS)
    ]
    settings = Sgd(epochs=2, batch_size=8, penalty_norm=norm)
    optimiser = sgd.StackedSgd(model, CELLS, settings, TWO_CLASSES)
    for indices in np.concatenate(list(sgd.epochs(24, settings, torch.Generator()))):
        batch = labelled(bags, indices)
        expected = [trainer.step(batch.split(batch.features), batch.labels) for trainer in plain]
        torch.testing.assert_close(
            optimiser.step(batch).T, torch.stack(expected), atol=1e-9, rtol=0
        )
    for index, trainer in enumerate(plain):
        ours = reference_state(spec, cell_state(model, index))
        torch.testing.assert_close(ours, dict(trainer.model.state_dict()), atol=1e-9, rtol=0)


@every_model
def test_a_whole_fit_matches_the_reference(spec):
    train, val = make_bags(20, 0, torch.float32), make_bags(12, 1, torch.float32)
    cells = [{"lr": 0.05, "penalty": 0.0}, {"lr": 0.01, "penalty": 0.0}]
    settings = Sgd(epochs=3, batch_size=8)
    result = sgd.fit(spec, train, val, cells, settings, seed=3, task=TWO_CLASSES)
    with seeded(3, train.device):
        start = build(spec, WIDTH, task=TWO_CLASSES)
        stream = torch.Generator().set_state(torch.get_rng_state())
    trainer = reference.Trainer(twin(spec, start, 0), **cells[1])
    rows = result.history.query("lr == 0.01").itertuples()
    for row, epoch in zip(rows, sgd.epochs(20, settings, stream), strict=True):
        batches = [labelled(train, indices) for indices in epoch]
        seen = torch.cat([trainer.step(b.split(b.features), b.labels) for b in batches])
        with torch.no_grad():
            held = reference.logits(trainer.model.eval(), val.features.split(val.sizes.tolist()))
        labels = train.labels[epoch.ravel()]
        assert row.train_auroc == pytest.approx(roc_auc_score(labels, seen))
        assert row.val_auroc == pytest.approx(roc_auc_score(val.labels, held))
        assert row.val_loss == pytest.approx(log_loss(val.labels, held.double().sigmoid()), 1e-4)


@every_model
def test_a_score_depends_on_neither_batch_nor_padding(spec):
    bags, model = make_bags(), scattered(spec, 2).eval()
    order = np.random.default_rng(0).permutation(24)
    together = model(bags.batch(order))
    alone = [model(bags.batch([index])) for index in order]
    assert {1, 9} <= set(bags.sizes)
    torch.testing.assert_close(together.logits, torch.cat([one.logits for one in alone]))
    if spec.name != "max_emb":
        torch.testing.assert_close(together.scores, torch.cat([one.scores for one in alone]))


@every_model
def test_a_diverged_cell_is_recorded_and_harms_no_other(spec):
    train, val = make_bags(20, 0, torch.float32), make_bags(12, 1, torch.float32)

    def fit(middle):
        return sgd.fit(
            spec, train, val, [CELLS[0], middle, CELLS[2]], Sgd(epochs=8), seed=0, task=TWO_CLASSES
        )

    wild, tame = fit({"lr": 3e38, "penalty": 0.01}), fit(CELLS[1])
    lost = wild.history.query("lr > 1")
    assert lost["diverged"].tolist() == [False] * (len(lost) - 1) + [True]
    assert not lost["best"].iloc[-1]
    others = "lr in [0.1, 0.01]"
    assert wild.history.query(others).to_dict("list") == tame.history.query(others).to_dict("list")
    for cell in ("lr0.1_penalty1", "lr0.01_penalty0"):
        torch.testing.assert_close(
            wild.weights.states[cell], tame.weights.states[cell], atol=0, rtol=0
        )


def test_smoothing_on_a_grid_averages_the_eight_neighbours():
    spec = ModelSpec("smap_pred", {"average": "smoothed"})
    model = scattered(spec, 1).eval()
    positions = torch.tensor([[0, 0], [1, 0], [1, 1], [2, 2], [0, 2], [5, 0]])
    features = torch.randn(6, WIDTH, dtype=torch.float64)
    adjacency = (torch.cdist(positions.double(), positions.double(), torch.inf) == 1).double()
    adjacency[5, 5] = 1
    adjacency /= adjacency.sum(1, keepdim=True)
    plain = twin(spec, model, 0).eval()
    alpha = plain.alpha_logit.sigmoid()
    f = g = plain.classifier(features)
    for _ in range(10):
        g = (1 - alpha) * f + alpha * adjacency @ g
    expected = plain.out(plain.hidden(g).tanh()).softmax(0).T @ g
    torch.testing.assert_close(
        model(Batch(features, torch.tensor([6]), positions)).logits, expected
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@every_model
def test_cuda_matches_the_cpu(spec):
    def losses(device):
        train, val = (make_bags(20, stream, torch.float32, device) for stream in (0, 1))
        result = sgd.fit(
            spec, train, val, CELLS[2:], Sgd(epochs=3, batch_size=8), seed=0, task=TWO_CLASSES
        )
        return result.history["val_loss"]

    np.testing.assert_allclose(losses("cuda"), losses("cpu"), rtol=1e-3)
