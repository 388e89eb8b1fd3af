"""No weights file holds what one bag or one instance had."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file

from bagbench.bags.batch import LoadedBags
from bagbench.config.registry import MODELS, entry
from bagbench.config.slides import Adam
from bagbench.io.formats import KEY
from bagbench.models.auto.landmarks import draw_landmarks
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam
from tests.support import planted_tasks as tasks
from tests.support.planted_lesions import planted
from tests.training.test_on_a_gpu import SPECS

SIZE, WIDTH = 18, 96  # so wide that no row resembles another by chance
ALIKE = 0.9  # a correlation


def cohort(count):
    """Bags with offsets and features in units of their own. One bag lies far from the others."""
    bags, generator = planted([SIZE] * count), np.random.default_rng(count)
    features = generator.standard_normal((count, SIZE, WIDTH))
    features += generator.standard_normal((count, 1, WIDTH))
    features[0] *= 1.5
    features = features.reshape(-1, WIDTH)
    features[bags.instance_labels == 1, :8] += 4
    features = features * generator.uniform(0.5, 2, WIDTH) + generator.standard_normal(WIDTH)
    return replace(bags, features=features.astype(np.float32))


def fit_and_write(name, bags, path, task=TWO_CLASSES):
    source = LoadedBags.of(bags, with_instance_labels=entry(name).told_patch_labels)
    settings = Adam(epochs=1, standardise=True, clip=10)
    result = adam.fit(SPECS[name], source, source, [{"lr": 0.01}], settings, 0, task=task)
    result.write(path.with_name("history"), path)


def units(rows):
    rows = rows - rows.mean(1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)


def leaks(tensors, bags):
    """The tensors with a row that is like an instance or a bag's summary, or has their values."""
    each = bags.features.reshape(len(bags), SIZE, WIDTH).astype(float)
    instances = each.reshape(-1, WIDTH)
    tables = [instances, each.mean(1), each.std(1), each.max(1), each.min(1)]
    standard = np.concatenate([(rows - rows.mean(0)) / rows.std(0) for rows in tables])
    found = []
    for name, tensor in tensors.items():
        for axis in np.flatnonzero(np.array(tensor.shape) % WIDTH == 0) if tensor.size else ():
            rows = np.moveaxis(tensor, axis, -1).reshape(-1, WIDTH).astype(float)
            forms = [rows, *((rows - table.mean(0)) / table.std(0) for table in tables[:2])]
            alike = np.abs(units(np.concatenate(forms)) @ units(standard).T).max() > ALIKE
            copied = any(  # as a feature's minimum or maximum is
                np.isclose(row, table, rtol=1e-6, atol=0).any(0).mean() > 0.5
                for row in rows[:4]
                for table in (instances, tables[1], standard)
            )
            if alike or copied:
                found.append(name)
    return found


def test_the_search_finds_rows_means_and_extremes():
    bags = cohort(12)
    rows, means = bags.features, bags.features.reshape(12, SIZE, WIDTH).mean(1)
    standard = (rows - rows.mean(0)) / rows.std(0)
    held = {"raw": rows[5:7].T, "standard": standard[None, 9], "mean": means, "top": rows.max(0)}
    assert leaks(held | {"centre": rows.mean(0), "scale": rows.std(0)}, bags) == list(held)


@pytest.mark.parametrize(
    ("name", "count"), [*((name, 12) for name in MODELS), *(("auto", n) for n in (4, 30, 60))]
)
def test_no_tensor_holds_an_instance_or_a_bags_summary(name, count, tmp_path):
    fit_and_write(name, bags := cohort(count), tmp_path / "weights")
    assert leaks(load_file(tmp_path / "weights"), bags) == []


@pytest.mark.parametrize("name", ["auto", "logistic", "clam"])
@pytest.mark.parametrize("kind", ["survival", "regression"])
def test_the_header_holds_no_patients_label(name, kind, tmp_path):
    bags, labels = tasks.planted(12)
    labels, own = labels[kind], np.random.default_rng(0).uniform(100, 900, 12)
    labels.reshape(12, -1)[:, 0] = own
    fit_and_write(name, replace(bags, labels=labels), tmp_path / "weights", tasks.TASKS[kind])
    numbers = []
    with safe_open(tmp_path / "weights", "np") as file:
        json.loads(file.metadata()[KEY], parse_float=lambda text: numbers.append(float(text)))
    assert not np.isclose(own[:, None], numbers).any()


@pytest.mark.parametrize("rare", ["one instance", "one bag"])
def test_no_landmark_goes_to_what_is_rare(rare):
    torch.manual_seed(0)
    rows, owners = torch.randn(600, 32), torch.arange(600) // 20
    odd = slice(0, 1 if rare == "one instance" else 20)
    rows[odd] += 6 * torch.randn(32)
    nearest = torch.cdist(draw_landmarks(rows, owners, 512, spread=0.5), rows[odd]).min()
    assert nearest > 0.4 * rows[odd].norm(dim=1).min()
