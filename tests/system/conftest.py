"""A small config of both studies, and one finished run of it that the tests compare with."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.planted_lesions import SLIDE_MODELS, write_cohort

ROOT = Path(__file__).parents[2]


def make_study(folder):
    """Write the inputs under `folder`, and return the config."""
    cohort = write_cohort(folder, "lung", [f"s{index}" for index in range(6)])
    return {
        "name": "small",
        "fit": {"checkpoint_seconds": 0.2},
        "synthetic": {
            "data": {"m": 8},
            "n_test": 100,
            "size_sweep": {"n": [40]},
            "delta_sweep": {"delta": []},
            "models": ["max_pred", "smap_pred"],
            "steps": 300,
            "grid": {"lr": [0.1], "penalty": [0.01]},
            "overrides": [{"models": ["max_pred"], "grid": {"lr": [0.1, 0.01]}}],
            "handcrafted": {"r": []},
            "bootstrap": {"draws": 50},
        },
        "slides": {
            "cohorts": [cohort],
            "models": ["clam"],
            "folds": 1,
            "split": {"val": 0.33, "test": 0.33},
            "epochs": 60,
            "overrides": [{"models": ["clam"], "options": SLIDE_MODELS["clam"]}],
            "bootstrap": {"draws": 20},
        },
    }


def contents(folder, *patterns):
    out = folder / "results/small"
    files = [file for pattern in patterns for file in out.glob(pattern)]
    assert files, patterns
    return {file.relative_to(out).as_posix(): file.read_bytes() for file in files}


def tables(folder):
    return contents(folder, "tables/[!.]*", "synthetic/*.csv", "slides/*/*.csv", "figures/*.csv")


def planned_jobs(output):
    """Snakemake's count of jobs by rule."""
    counts = {rule: int(n) for rule, n in re.findall(r"(?m)^(\w+) +(\d+)$", output)}
    return {rule: count for rule, count in counts.items() if rule not in ("all", "total")}


def copy_checkout(target):
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    return target


@pytest.fixture(scope="session")
def baseline(snakemake, tmp_path_factory):
    """The folder of a run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("baseline")
    snakemake(folder, "all", "export", config=make_study(folder))
    return folder


@pytest.fixture
def finished(baseline, tmp_path):
    """A copy of that folder with its dates, as `cp -a` makes it."""
    return Path(shutil.copytree(baseline, tmp_path / "copy", symlinks=True))
