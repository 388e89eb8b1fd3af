"""`auto` on bags that are like slides: irregular, subsampled, large, and slow enough to stop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bagbench
from bagbench.bags.batch import Batch, LoadedBags
from bagbench.bags.store import write_bags
from bagbench.bags.stream import StreamedBags
from bagbench.config.registry import ModelSpec
from bagbench.config.slides import Adam
from bagbench.metrics import auroc
from bagbench.models.auto.lesion import Lesion
from bagbench.models.auto.pooling import covering
from bagbench.models.scan.model import Scan
from bagbench.models.scan.raster import WHOLE_BAG, Raster, layout_of
from bagbench.scoring.inference import infer_bags
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam
from bagbench.training.checkpoint import Checkpoint
from tests.models.test_auto import COMPACT, CPU, SIGNALS, draw, fitted
from tests.models.test_auto_fair import tissue
from tests.support.planted_lesions import planted, write_each
from tests.support.stand_in import GPU, stand_in


def scattered_over(side, count=40, seed=0, patches=120):
    """Patches at random places of a grid. A positive bag has a lesion in a sixth of its area."""
    generator, labels = np.random.default_rng(seed), np.arange(count, dtype=np.int8) % 2
    cells = np.concatenate([generator.choice(side**2, patches, replace=False) for _ in labels])
    places = np.stack(np.divmod(cells, side), axis=1)
    truth = (labels.repeat(patches) * (places.max(axis=1) < 0.4 * side)).astype(np.int8)
    features = generator.standard_normal((len(cells), 8), dtype=np.float32) + 0.5 * truth[:, None]
    names, sizes = list(map(str, range(count))), np.full(count, patches)
    known = {"labels": labels, "instance_labels": truth}
    return bagbench.Bags(names, sizes, features.astype(np.float32), places, 1, **known)


def test_on_slides_it_maps_small_and_large_lesions_nearly_as_the_ceiling_does():
    process = bagbench.Process(layout="slide", scale=0.015, min_patches=250, m=12, tissues=3)
    train, test = (bagbench.generate(process, 50, 3.5, stream) for stream in (8000, 8001))
    model = fitted(train, test)
    logits, maps = infer_bags(model, test, CPU)
    assert model.finding() == COMPACT
    assert auroc(test.labels, logits) > auroc(test.labels, bagbench.bayes_log_odds(test)) - 0.05
    truths = np.split(test.instance_labels, test.starts[1:])
    ours, best = (
        np.mean([auroc(t, s) for t, s in zip(truths, np.split(own, test.starts[1:])) if t.any()])  # noqa: B905
        for own in (maps["score"], bagbench.instance_posterior(test))
    )
    assert ours > best - 0.02
    assert auroc(test.instance_labels, maps["score"]) > 0.97


@pytest.mark.parametrize("name", ["auto", "scan"])
def test_subsampled_patches_keep_their_neighbours(name):
    """One patch alone has an AUROC of 0.84."""
    train, test = scattered_over(2000), scattered_over(2000, seed=1)
    logits, maps = infer_bags(model := bagbench.fit(name, train, train).best_model(), test, CPU)
    assert "compact" in model.finding()
    assert auroc(test.labels, logits) > 0.9
    assert auroc(test.instance_labels, maps["score"]) > 0.93


@pytest.mark.parametrize("name", ["paper", "scattered"])
def test_gaps_in_a_sequence_do_not_change_the_finding(name):
    settings, _, words = SIGNALS[name]
    bags = draw(settings, delta=3, n=80)[0]
    bags = replace(bags, positions=3 * bags.positions)
    assert fitted(bags, bags).finding() == words


def test_wide_cells_do_not_join_a_patients_slides():
    positions = torch.tensor([[0, 0], [10, 0], [43, 0], [60, 0]])
    batch = Batch(torch.zeros(4, 1), torch.tensor([4]), positions, slide_sizes=torch.tensor([2, 2]))
    assert Raster(batch, 50).placements((1, 9)).counts.max() == 2


def test_a_map_stays_finite_where_a_window_holds_thousands():
    batch = Batch(torch.zeros(20_000, 1), torch.tensor([10_000] * 2), torch.zeros(20_000, 2).long())
    values = torch.tensor([9.0, -9.0]).double().repeat_interleave(10_000)[:, None]
    found = covering(Raster(batch, 100), values, (2, 2))
    assert found.isfinite().all()
    assert found[0] > found[-1]


@pytest.mark.parametrize("side", [11, 16, 64, 400, 100_000])
def test_placements_are_about_as_many_as_patches_whatever_area_they_span(side):
    batch = LoadedBags.of(scattered_over(side, count=4)).batch(range(4))
    layout = layout_of(batch)
    assert (layout.grain == 1) == (side <= 16)
    for window in [(1, 1), (3, 3), (9, 9)]:
        assert Raster(batch, layout.grain).placements(window).counts.shape[1] <= 3 * 120


def test_a_thin_diagonal_strip_costs_no_more_than_its_length():
    along, across = torch.arange(5000).repeat_interleave(4), torch.arange(4).repeat(5000)
    positions = torch.stack([along, along + across], 1)
    batch = Batch(torch.zeros(20_000, 1), torch.tensor([20_000]), positions)
    assert layout_of(batch).grain == 1
    assert Raster(batch).placements((3, 3)).counts.shape[1] <= 2 * 20_000


@given(st.integers(0, 10**6), st.floats(0.5, 3))
def test_the_map_ranks_as_the_odds_of_every_window_over_an_instance(seed, slope):
    scores = torch.from_numpy(np.random.default_rng(seed).standard_normal(7))
    positions = torch.stack([torch.arange(7), torch.zeros(7).long()], 1)
    lesion, shares = Lesion(), {1: 0.3, 3: 0.7}
    lesion.background = torch.tensor([0, 1, 0, 0]).double()
    lesion.tilts = torch.tensor([[slope], [1e6], [slope**2 / 2]]).double()
    lesion.windows = torch.tensor([(1, width) for width in shares])
    lesion.log_shares = torch.tensor(list(shares.values())).log()
    odds = np.zeros(7)
    for width, share in shares.items():
        for first in range(8 - width):
            ratios = slope * scores[first : first + width] - slope**2 / 2
            odds[first : first + width] += share / width * ratios.sum().exp().item()
    found = lesion(Raster(Batch(scores, torch.tensor([7]), positions)), scores)
    np.testing.assert_allclose(found[:, 0], np.log(odds) / slope + slope / 2, atol=1e-4)


class Stopping:
    """Bags that count their batches, and fail at one of them."""

    def __init__(self, bags, stop=None):
        self._bags, self._stop, self.read = LoadedBags.of(bags), stop, 0

    def __getattr__(self, name):
        return getattr(self._bags, name)

    def batch(self, indices):
        self.read += 1
        if self.read == self._stop:
            raise KeyboardInterrupt
        return self._bags.batch(indices)


def test_a_stopped_fit_resumes_and_ends_as_if_it_had_not_stopped(tmp_path):
    bags = draw({"offset": 1}, delta=3, n=40)[0]

    def fit(source, path=None):
        arguments = source, LoadedBags.of(bags), [{}], Adam(), 0, Checkpoint(path, "key")
        return adam.fit(ModelSpec("auto"), *arguments, task=TWO_CLASSES).weights.states

    wanted = fit(whole := Stopping(bags))
    with pytest.raises(KeyboardInterrupt):
        fit(Stopping(bags, stop=whole.read - 6), tmp_path / "saved")
    torch.testing.assert_close(
        fit(rest := Stopping(bags), tmp_path / "saved"), wanted, rtol=0, atol=0
    )
    assert rest.read < 0.6 * whole.read


def test_a_fit_with_a_lesion_resumes_on_a_gpu_and_maps_as_the_cpu_does(tmp_path):
    bags, path = tissue(3, 3)[0], tmp_path / "saved"

    def fit(source, path=None):
        arguments = source, LoadedBags.of(bags, source.device), [{}], Adam(), 0
        return adam.fit(ModelSpec("auto"), *arguments, Checkpoint(path, "key"), task=TWO_CLASSES)

    wanted = infer_bags(fit(Stopping(bags), path).best_model(), bags, CPU)
    with stand_in():
        model = fit(LoadedBags.of(bags, GPU), path).best_model()
        found = infer_bags(model, bags, GPU)
        assert model.finding() == COMPACT
    np.testing.assert_allclose(found[0], wanted[0], atol=1e-2)
    np.testing.assert_allclose(found[1]["score"], wanted[1]["score"], atol=1e-3)


def test_a_lesion_that_shortens_life_lies_in_bags_with_a_high_risk():
    bags = draw(delta=3, n=60)[0]
    times = np.random.default_rng(0).exponential(np.where(bags.labels, 1, 20))
    bags = replace(bags, labels=np.stack([times, np.ones(60)], 1))
    assert "bags with a high risk." in fitted(bags, bags, task="survival").finding()


def test_scan_looks_at_no_neighbours_if_one_bag_lacks_positions(tmp_path):
    bags = planted([36] * 120 + [5])
    paths, last = write_each(tmp_path, bags), bags.features[-5:]
    write_bags(paths[-1], bagbench.Bags(["bare"], np.array([5]), last, None, None))
    (model := Scan(last.shape[1])).fit(source := StreamedBags(paths, bags.labels), source)
    assert model.window in ((1, 1), WHOLE_BAG)


def test_three_patients_give_no_finding_but_still_rank_new_bags():
    train, test = planted([12] * 12, shift=2), planted([12] * 100, seed=1, shift=2)
    model = fitted(train, train, groups=np.array([0, 1, 0, 2] * 3))
    assert model.finding().startswith("No finding")
    assert auroc(test.labels, bagbench.predict(model, test)) > 0.7


def test_bags_that_are_only_larger_are_not_said_to_hold_a_lesion():
    bags = planted([8, 60] * 30, shift=0)
    bags = replace(bags, labels=(bags.sizes > 8).astype(np.int8))
    assert "It lies in" not in fitted(bags, bags).finding()
