"""The Adam protocol, and bags that stream from disk."""

import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from bagbench.bags import stream
from bagbench.bags.batch import LoadedBags, in_order
from bagbench.bags.stream import StreamedBags, read_ahead
from bagbench.config.registry import MODELS
from bagbench.config.slides import Adam, Grid
from bagbench.config.synthetic import Sgd
from bagbench.io.errors import InputError
from bagbench.metrics import auroc, nll
from bagbench.models.build import build
from bagbench.scoring.selection import Candidates
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam, sgd
from bagbench.training.history import VAL_LOSS
from bagbench.training.predict import bag_logits
from bagbench.training.weights import read_weights
from tests.support.planted_lesions import SLIDE_MODELS, WIDTH, planted, small, write_each

TRAIN, VAL = (LoadedBags.of(planted([24] * 16, seed)) for seed in (0, 1))
CELL = [{"lr": 1e-2}]


def any_model(name):
    return small(name, heads=2) if name == "transmil" else small(name)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_trains_and_predicts_on_bags_of_1_to_7_patches(name):
    tiny = LoadedBags.of(
        planted([1, 1, 2, 2, 3, 4, 5, 6, 7, 7]), with_instance_labels=name == "supervised"
    )
    cells = Grid(attention_kl=[1e-3], temperature=[2]).cells(name)
    result = adam.fit(any_model(name), tiny, tiny, cells, Adam(epochs=2), seed=0, task=TWO_CLASSES)
    assert not result.history["diverged"].any()
    output = result.best_model()(tiny.batch(np.arange(10)))
    assert output.logits.isfinite().all()
    assert output.scores is None or output.scores.isfinite().sum() == tiny.sizes.sum()


@pytest.mark.parametrize("name", SLIDE_MODELS)
def test_every_slide_model_learns(name):
    result = adam.fit(small(name), TRAIN, VAL, CELL, Adam(epochs=5), seed=0, task=TWO_CLASSES)
    assert auroc(VAL.labels, bag_logits(result.best_model(), in_order(VAL))) > 0.9


@pytest.mark.parametrize("name", SLIDE_MODELS)
def test_every_slide_model_learns_under_the_sgd_protocol(name):
    cells = [{"lr": 0.1, "penalty": 0.0}]
    result = sgd.fit(
        small(name), TRAIN, VAL, cells, Sgd(epochs=15, batch_size=8), seed=0, task=TWO_CLASSES
    )
    assert result.history["val_auroc"].max() > 0.9


def test_the_protocol_equals_a_plain_loop():
    settings = Adam(epochs=1, balanced=False, weight_decay=0.1)
    ours = adam.fit(
        small("clam"), TRAIN, VAL, CELL, settings, seed=3, task=TWO_CLASSES
    ).best_model()
    torch.manual_seed(3)
    plain = build(small("clam"), WIDTH, task=TWO_CLASSES)
    optimiser = torch.optim.Adam(plain.parameters(), lr=1e-2, weight_decay=0.1)
    for slide in np.random.default_rng(3).permutation(16):
        label = torch.tensor([float(TRAIN.labels[slide])])
        output = plain(replace(TRAIN.batch([slide]), labels=label))
        optimiser.zero_grad()
        (F.binary_cross_entropy_with_logits(output.logits, label) + output.aux_loss).backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)


def test_balanced_sampling_draws_both_classes_equally():
    labels = (np.arange(5000) < 500).astype(np.int8)
    order = adam.epoch_order(labels, True, np.random.default_rng(0), TWO_CLASSES)
    assert len(order) == 5000
    assert labels[order].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("min_epochs", "last"), [(0, 4), (6, 7)])
def test_a_stalled_fit_lowers_its_rate_and_stops(min_epochs, last):
    flipped = replace(VAL, labels=1 - VAL.labels)  # every epoch is worse than the one before
    settings = Adam(epochs=30, min_epochs=min_epochs, patience=3, plateau_patience=1)
    history = adam.fit(
        small("dsmil"), TRAIN, flipped, CELL, settings, seed=0, task=TWO_CLASSES
    ).history
    assert history["best"].tolist() == [True] + [False] * (last - 1)
    assert history["rate"][:4].tolist() == pytest.approx([1e-2, 1e-2, 1e-2, 1e-3])


def test_cells_are_compared_by_nll_without_the_penalties():
    cells = [{"lr": 1e-2, "attention_kl": value} for value in (10.0, 0.0)]
    for own in (cells[:1], cells):
        result = adam.fit(
            small("bayes_mil_sdpr"), TRAIN, VAL, own, Adam(epochs=2), seed=0, task=TWO_CLASSES
        )
        loss = nll(VAL.labels, bag_logits(result.best_model(), in_order(VAL))).item()
        assert result.history["val_loss"].min() == pytest.approx(loss, rel=1e-5)
    vis = adam.fit(
        small("bayes_mil_vis"), TRAIN, VAL, CELL, Adam(epochs=2), seed=0, task=TWO_CLASSES
    )
    strong, none = result.history["val_loss"].to_numpy().reshape(2, 2).tolist()
    assert none == vis.history["val_loss"].tolist() != strong


def test_a_diverged_cell_is_recorded_and_harms_no_other():
    cells = [{"lr": 1e30}, *CELL]
    result = adam.fit(
        small("bayes_mil_vis"), TRAIN, VAL, cells, Adam(epochs=2), seed=0, task=TWO_CLASSES
    )
    assert result.history["diverged"].tolist() == [True, False, False]
    assert list(result.weights.states) == ["lr0.01"]


@pytest.mark.parametrize("name", ["clam", "abmil_emb"])
def test_standardising_is_learnt_on_the_training_part_and_stored_with_the_weights(name, tmp_path):
    def rescaled(bags):
        features = bags.features * torch.tensor([50, 0.1, 1, 1, 7, 0]) + 30
        return replace(bags, features=features)

    settings = Adam(epochs=2, standardise=True)
    result = adam.fit(
        small(name), rescaled(TRAIN), rescaled(VAL), CELL, settings, seed=0, task=TWO_CLASSES
    )
    result.write(tmp_path / "history.parquet", tmp_path / "weights.safetensors")
    model = read_weights(tmp_path / "weights.safetensors").model()
    scale, mean = torch.std_mean(rescaled(TRAIN).features, dim=0, correction=0)
    torch.testing.assert_close(model.input_mean[0], mean)
    torch.testing.assert_close(model.input_scale[0], scale.where(scale > 0, 1))
    loss = nll(VAL.labels, bag_logits(model, in_order(rescaled(VAL))))
    assert loss == pytest.approx(result.history["val_loss"].min(), rel=1e-4)


@pytest.mark.parametrize("most", [0, 24, 30])
def test_streamed_bags_train_as_loaded_ones_do(tmp_path, most):
    bags = planted([24, 7, 13, 1, 30, 9])
    streamed = StreamedBags(write_each(tmp_path, bags), bags.labels)
    streamed.keep(lambda features: features if len(features) <= most else None)
    settings = Adam(epochs=2, batch_size=2)
    histories = [
        adam.fit(
            small("bayes_mil_apcrf"), source, source, CELL, settings, seed=0, task=TWO_CLASSES
        ).history
        for source in (streamed, LoadedBags.of(bags))
    ]
    pd.testing.assert_frame_equal(*histories)


def test_streaming_holds_only_a_few_bags_at_once(tmp_path, monkeypatch):
    source = StreamedBags(write_each(tmp_path, planted([5] * 20)))
    read, alive = stream.read_bags, []

    def watched(path):
        alive.append(weakref.ref((bags := read(path)).features))
        return bags

    monkeypatch.setattr(stream, "read_bags", watched)
    held = [
        sum(features() is not None for features in alive)
        for _ in read_ahead(source, [[index] for index in range(20)])
    ]
    assert len(alive) == 20
    assert max(held) <= 3


def test_a_bag_of_another_width_is_named(tmp_path):
    bags = planted([4, 4])
    narrow = replace(bags, features=bags.features[:, :3].copy())
    paths = [*write_each(tmp_path, bags), *write_each(tmp_path, narrow, ["odd", "odder"])]
    with pytest.raises(InputError, match=r"odd\.parquet: has 4 patches of 3 features"):
        StreamedBags(paths)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", SLIDE_MODELS)
def test_every_slide_model_learns_on_cuda(name, tmp_path):
    bags = planted([24] * 16)
    source = StreamedBags(write_each(tmp_path, bags), bags.labels, "cuda")
    result = adam.fit(
        small(name),
        source,
        source,
        CELL,
        Adam(epochs=5, standardise=True),
        seed=0,
        task=TWO_CLASSES,
    )
    model = result.best_model().cuda()
    logits = bag_logits(model, in_order(source))
    assert auroc(bags.labels, logits) > 0.9
    np.testing.assert_array_equal(logits, bag_logits(model, in_order(source)))


def test_the_lowest_validation_loss_chooses_clam_ts_temperature_and_each_keeps_its_best(tmp_path):
    cells = Grid(lr=[1e-2, 1e-5], temperature=[0.5, 2]).cells("clam_t")
    files, losses = [], {}
    for index, cell in enumerate(cells):
        result = adam.fit(
            small("clam_t"), TRAIN, VAL, [cell], Adam(epochs=2), seed=0, task=TWO_CLASSES
        )
        files.append((tmp_path / f"{index}.parquet", tmp_path / f"{index}.safetensors"))
        result.write(*files[-1])
        losses[cell["temperature"], cell["lr"]] = result.history["val_loss"].min()

    def measured(weights):
        model = weights.model()
        return model.temperature.item(), nll(VAL.labels, bag_logits(model, in_order(VAL))).item()

    candidates = Candidates("clam_t", list(cells[0]), *zip(*files, strict=True))
    chosen, choice = candidates.best(VAL_LOSS)
    best = min(losses, key=losses.get)
    assert (choice["temperature"], choice["lr"]) == best
    assert measured(chosen) == pytest.approx((best[0], losses[best]), rel=1e-4)
    kept = candidates.by_temperature(VAL_LOSS)
    for name, temperature in {"score_t0.5": 0.5, "score_t2": 2}.items():
        lowest = min(loss for cell, loss in losses.items() if cell[0] == temperature)
        assert measured(kept[name]) == pytest.approx((temperature, lowest), rel=1e-4)
