"""Each test makes its own input in its folder, and takes it through the workflow's jobs."""

from pathlib import Path

import pytest

from bagbench.cohorts.listing import read_slides
from bagbench.plan.run import Plan
from tests.support.runs import run


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


@pytest.fixture(scope="session")
def tiny_encoder(tiny_weights):
    return {"name": "test_resnet", "weights": str(tiny_weights)}


@pytest.fixture
def config(tiny_encoder):
    """Of one cohort `c`, from the folder `in`. `slides` adds to the study's settings."""

    def make(source="features", slides=None, **cohort):
        cohorts = [{"name": "c", "source": source, "path": "in", **cohort}]
        study = {"cohorts": cohorts, "encoder": tiny_encoder, "models": ["logistic"], "folds": 3}
        return {"name": "t", "slides": study | {"split": {"kind": "kfold"}} | (slides or {})}

    return make


@pytest.fixture
def listed(config):
    """The cohort's `slides.csv`, by id."""

    def make(*arguments, **settings):
        run(config(*arguments, **settings), ["slides/c/slides.csv"])
        return read_slides("results/t/slides/c/slides.csv").set_index("slide_id")

    return make


@pytest.fixture
def planned(config):
    """The cohort's inventory, and the plan that it is part of."""

    def make(*arguments, **settings):
        plan = Plan(config(*arguments, **settings))
        return plan.cohorts.inventory("c"), plan

    return make
