from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import bagbench
from bagbench.config.registry import ModelSpec
from bagbench.config.synthetic import Sgd
from bagbench.io.errors import InputError
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training.device import claim_device
from bagbench.training.history import VAL_AUROC, choose
from bagbench.training.sgd import epochs
from bagbench.training.tracker import Tracker

DATA = bagbench.ShiftedMean(m=8)
NAN = float("nan")


def track(cells, val_aurocs, eligible):
    """A fit whose bias is the epoch's number; NaN in `val_aurocs` marks a divergence."""
    spec = ModelSpec("max_pred")
    model = build(spec, 2, len(cells), task=TWO_CLASSES)
    tracker = Tracker(model, cells, VAL_AUROC)
    for epoch, (values, passes) in enumerate(zip(val_aurocs, eligible, strict=True), 1):
        model.classifier.bias.data.fill_(epoch)
        tracker.record(epoch, {"val_auroc": values, "val_loss": values}, passes)
    return tracker.result(spec, 2, TWO_CLASSES)


@pytest.mark.parametrize(
    ("val_aurocs", "eligible", "best"),
    [
        ([0.9, 0.6, 0.7, 0.7, 0.8], [False, True, True, True, False], 3),
        ([0.5, 0.9, 0.7], [False, False, False], 2),
        ([0.5, 0.6, NAN, 0.9], [True, True, True, True], 2),
    ],
)
def test_the_best_epochs_weights_are_kept(val_aurocs, eligible, best):
    result = track([{"lr": 1.0}], val_aurocs, eligible)
    assert result.history.query("best")["epoch"].tolist() == [best]
    assert result.best_model().classifier.bias.item() == best


def test_a_tie_between_cells_does_not_depend_on_their_order():
    for rates in ([0.1, 0.2, 0.3], [0.2, 0.1, 0.3]):
        history = track([{"lr": lr} for lr in rates], [[0.8, 0.8, 0.7]], [True]).history
        assert choose(history, VAL_AUROC, ["lr"])["lr"] == 0.2


def test_a_grid_that_diverged_whole_says_so():
    with pytest.raises(InputError, match="every grid cell diverged"):
        track([{"lr": 1.0}], [NAN], [True]).best_model()


@pytest.mark.parametrize(
    ("bags", "settings", "shapes"),
    [
        (150, Sgd(epochs=2), [(2, 64), (2, 64)]),
        (10, Sgd(epochs=2), [(1, 10), (1, 10)]),
        (200, Sgd(steps=4), [(3, 64), (1, 64)]),
        (200, Sgd(epochs=1, steps=9), [(3, 64)]),
    ],
)
def test_batches_follow_the_budget(bags, settings, shapes):
    drawn = list(epochs(bags, settings, torch.Generator()))
    assert [epoch.shape for epoch in drawn] == shapes
    assert all(len(np.unique(epoch)) == epoch.size for epoch in drawn)
    assert len({epoch.tobytes() for epoch in drawn}) == len(drawn)


def test_batches_are_those_of_pytorchs_own_loaders():
    torch.manual_seed(1001)
    train = torch.utils.data.DataLoader(range(150), 64, shuffle=True, drop_last=True)
    held_out = torch.utils.data.DataLoader(range(3))
    for epoch in epochs(150, Sgd(epochs=3), torch.Generator().manual_seed(1001)):
        assert np.array_equal(epoch, torch.stack(list(train)))
        list(held_out), list(held_out)  # validation and test


def test_a_fit_learns_and_its_weights_read_back(tmp_path):
    train, val, test = (bagbench.generate(DATA, 200, 3.0, stream) for stream in (10, 11, 12))
    before = torch.get_rng_state()
    result = bagbench.fit(
        "smap_pred", train, val, grid={"lr": [0.1], "penalty": [0.01, 0]}, steps=60
    )
    assert torch.equal(torch.get_rng_state(), before)
    logits = bagbench.predict(result.best_model(), test)
    assert bagbench.auroc(test.labels, logits) > 0.95

    result.write(tmp_path / "history.parquet", tmp_path / "weights.safetensors")
    for row in result.history.query("best").itertuples():
        model = bagbench.load_model(tmp_path / "weights.safetensors", row.cell)
        assert bagbench.auroc(val.labels, bagbench.predict(model, val)) == pytest.approx(
            row.val_auroc
        )
    with pytest.raises(InputError, match=r"lr0\.1_penalty0"):
        bagbench.load_model(tmp_path / "weights.safetensors")


def test_bags_that_do_not_suit_a_model_are_refused():
    bags = bagbench.generate(DATA, 20, 3.0, 0)
    doubles = replace(bags, features=bags.features.astype(float))
    model = bagbench.fit("smap_pred", doubles, bags, steps=1).best_model()
    assert np.array_equal(bagbench.predict(model, doubles), bagbench.predict(model, bags))
    for change, message in [
        ({"features": bags.features[:, :5]}, "5 features, and the training bags 8"),
        ({"features": bags.features * NAN}, "NaN or infinite"),
        ({"positions": None}, "smap_pred needs positions"),
    ]:
        with pytest.raises(InputError, match=message):
            bagbench.predict(model, replace(bags, **change))


def test_a_mistyped_argument_is_named():
    bags = bagbench.generate(DATA, 20, 3.0, 0)
    with pytest.raises(InputError, match=r"Did you mean 'epochs'\?"):
        bagbench.fit("max_pred", bags, bags, epoch=3)


def test_cuda_is_never_swapped_for_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch, "set_flush_denormal", lambda mode: None)
    assert claim_device("auto", 1).type == "cpu"
    with pytest.raises(InputError, match="finds no GPU"):
        claim_device("cuda", 1)


def test_the_example_in_the_docs_runs(capsys):
    page = (Path(__file__).parents[2] / "docs/reference/python.md").read_text(encoding="utf-8")
    exec(page.split("```python")[3].split("```")[0], {})
    assert 0 < float(capsys.readouterr().out.split()[0]) < 0.1
    assert all(getattr(bagbench, name) and f"`{name}" in page for name in bagbench.__all__)
