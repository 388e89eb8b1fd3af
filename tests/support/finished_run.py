import copy
import shutil
from pathlib import Path

import pytest

from tests.migrations.released.make import CONFIG
from tests.support.releases import unpack_release
from tests.support.runs import run_in

OUT = Path("results/pinned")
FIT = "synthetic/fits/max_pred/n40_delta2_seed0/lr0.1+0.01_penalty0.01"
TARGETS = ["slides/nodes/scores.csv", "slides/imported/slides.csv", "synthetic/scores.csv"]


def small():
    config = copy.deepcopy(CONFIG)
    config["slides"] |= {"models": ["logistic"], "overrides": []}
    config["synthetic"]["models"] = ["max_pred"]
    return config


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    folder = unpack_release(tmp_path_factory.mktemp("finished"))
    shutil.rmtree(folder / "results")
    run_in(folder, small(), *TARGETS)
    return folder


@pytest.fixture
def finished(finished_once, tmp_path, monkeypatch):
    """The config of a finished run, whose copy is the working directory."""
    monkeypatch.chdir(shutil.copytree(finished_once, tmp_path / "copy"))
    return small()
