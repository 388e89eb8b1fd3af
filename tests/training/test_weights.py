"""A weights file travels alone, so it carries its own digest."""

from itertools import product

import pytest
import torch

import bagbench
from bagbench.config.registry import ModelSpec
from bagbench.io.errors import InputError
from bagbench.tasks import TWO_CLASSES
from bagbench.training.weights import Weights, read_weights, write_weights


def written(path, state, details):
    write_weights(path, Weights(ModelSpec("logistic"), 2, {"cell": state}, details, TWO_CLASSES))
    return path


def test_one_flipped_bit_in_a_trained_model_is_refused(tmp_path):
    bags, path = bagbench.generate(bagbench.ShiftedMean(m=4), 20, 3.0, 0), tmp_path / "weights"
    bagbench.fit("mean_pred", bags, bags, grid={"lr": [0.1], "penalty": [0]}, steps=1).write(
        tmp_path / "history", path
    )
    bagbench.load_model(path)
    content = bytearray(path.read_bytes())
    content[-4] ^= 1  # the least bit of the last number
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"weights: .* damaged .* Copy it again"):
        bagbench.load_model(path)


def test_no_bit_of_the_file_can_change_unnoticed(tmp_path):
    """Some flips make the version 1 or 2, which have no digest, and others rename the digest."""
    path = written(tmp_path / "weights", {"weight": torch.tensor([1.0, 2.0])}, {"unit": "slide"})
    content = path.read_bytes()
    for place, bit in product(range(len(content)), range(8)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << bit
        path.write_bytes(damaged)
        with pytest.raises(InputError):
            read_weights(path)


def test_any_tensor_and_any_details_read_back(tmp_path):
    state = {
        "scalar": torch.tensor(True),
        "empty": torch.zeros(0, 3),
        "half": torch.ones(2, 3, dtype=torch.bfloat16).T,
        "strided": torch.eye(3)[:1, 0],
    }
    details = {"by number": {10: (0.1, float("nan")), 9: "µm"}}
    weights = read_weights(written(tmp_path / "weights", state, details))
    torch.testing.assert_close(weights.states["cell"], state)
