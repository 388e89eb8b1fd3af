"""The tests of the MIL assumption: their bags, their verdicts, their settings and a tiny run."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bagbench.config.gap import ASSUMPTION_TESTS
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.metrics import auroc
from bagbench.plan.run import Plan
from bagbench.studies.gap.assumptions import judge, table
from bagbench.synthetic.assumptions import assumption_bags
from tests.support.runs import due, run_in

TABLE = "tables/gap_assumptions.csv"


def tally(bags, mean):
    """How many instances of each bag lie tightly about a mean."""
    return np.add.reduceat((abs(bags.features - mean) < 0.6).all(axis=1), bags.starts, dtype=int)


def by_class(bags, counts):
    return [set(counts[bags.labels == label].tolist()) for label in (0, 1)]


@pytest.mark.parametrize("part", ["train", "val", "test"])
def test_each_bag_has_what_its_algorithm_puts_in_it(part):
    poison = [{0}, {1}] if part == "test" else [{1}, {0}]
    many = set(range(35, 40)) if part == "test" else {1}
    expected = {  # the poison, the concepts' instances, and the most of the background
        "standard": (poison, [{0}, {1, 2, 3}], 9),
        "multi_concept": (poison, [{1}, set(range(2, 9))], 4),
        "false_frequency": ([{0}, {0}], [many, {2}], 9),
    }
    for test, (poisons, concepts, most) in expected.items():
        bags = assumption_bags(test, part, 600)
        marked = np.add.reduceat(bags.instance_labels, bags.starts, dtype=int)
        assert (bags.features.shape[1], bags.labels.sum()) == (16, 300)
        assert by_class(bags, tally(bags, -10)) == poisons
        assert by_class(bags, marked) == concepts
        background = bags.sizes - marked - tally(bags, -10)
        assert by_class(bags, background) == [set(range(1, most + 1))] * 2
        if means := {"multi_concept": (2, 3), "false_frequency": (-2, 2)}.get(test):
            first, second = (tally(bags, mean) for mean in means)
            assert np.array_equal(first + second, marked)
            assert np.array_equal((first > 0) & (second > 0), bags.labels)
            assert (first[bags.labels == 0] > 0).mean() == pytest.approx(0.5, abs=0.1)


def test_the_standard_bags_have_the_statistics_of_torchmils():
    datasets = pytest.importorskip("torchmil.datasets")
    theirs = datasets.SCStandardMILDataset(D=16, num_bags=3000, B=5).bags_list
    features, kinds = (np.concatenate([bag[key] for bag in theirs]) for key in ("X", "y_inst"))
    ours = assumption_bags("standard", "train", 3000)
    our_kinds = np.where((ours.features < -9).all(axis=1), -1, ours.instance_labels)
    for kind in (-1, 0, 1):
        one, other = ours.features[our_kinds == kind], features[kinds == kind]
        assert len(one) == pytest.approx(len(other), rel=0.1)
        assert one.mean() == pytest.approx(other.mean(), abs=0.1)
        assert one.std() == pytest.approx(other.std(), rel=0.1)


def test_a_position_tells_nothing():
    bags = assumption_bags("standard", "train", 4000)
    x, last = bags.positions[:, 0], np.repeat(bags.sizes - 1, bags.sizes)
    assert np.array_equal(x, np.concatenate([np.arange(size) for size in bags.sizes]))
    for chosen in (bags.instance_labels == 1, (bags.features < -9).all(axis=1)):
        assert (x / last)[chosen].mean() == pytest.approx(0.5, abs=0.03)


def test_seeds_share_their_test_bags_and_no_others():
    drawn = [
        assumption_bags("standard", part, 8, seed).features.tobytes()
        for part in ("train", "val", "test")
        for seed in (0, 1)
    ]
    assert len(set(drawn)) == 5
    assert drawn[-1] == drawn[-2]


def verdict_on(test, rule):
    sets = {part: assumption_bags(test, part, 400) for part in ("train", "test")}
    areas = {f"{part}_auroc": auroc(bags.labels, rule(bags)) for part, bags in sets.items()}
    return judge({"n": 400, "n_test": 400, **areas})


def test_the_true_rule_passes_and_the_shortcut_fails():
    def largest(bags):
        energy = np.square(bags.features).sum(axis=1) * (bags.features.mean(axis=1) > -5)
        return np.maximum.reduceat(energy, bags.starts)

    rules = {
        "standard": (largest, lambda b: -tally(b, -10)),
        "multi_concept": (lambda b: tally(b, 2) * tally(b, 3), lambda b: -tally(b, -10)),
        "false_frequency": (
            lambda b: tally(b, -2) * tally(b, 2),
            lambda b: tally(b, -2) + tally(b, 2),
        ),
    }
    for test, (true, shortcut) in rules.items():
        assert verdict_on(test, true) == ("pass", "")
        assert verdict_on(test, shortcut) == ("fail", "")
        assert verdict_on(test, lambda b: np.zeros(len(b))) == ("not decided", "learnt nothing")


@pytest.mark.parametrize(
    ("aurocs", "n_test", "verdict", "note"),
    [
        ([(1, 0.56), (1, 0.9)], 1000, "pass", ""),
        ([(1, 0.44), (0.9, 0)], 1000, "fail", ""),
        ([(1, 0.46)], 1000, "not decided", "at chance on the test bags"),
        ([(1, 0)], 4, "not decided", "at chance on the test bags"),
        ([(0.54, 0), (0.1, 1)], 1000, "not decided", "learnt nothing"),
        ([(1, np.nan)], 1000, "not decided", "some logits are NaN"),
        ([(1, 1), (1, 1), (1, 0)], 1000, "not decided", "seeds differ: 2 pass, 1 fail"),
    ],
)
def test_a_verdict_needs_every_seed_beyond_chance(tmp_path, aurocs, n_test, verdict, note):
    runs = pd.DataFrame(aurocs, columns=["train_auroc", "test_auroc"])
    runs.assign(model="clam", test="standard", n=1000, n_test=n_test).to_csv(tmp_path / "a.csv")
    (row,) = table(tmp_path / "a.csv")[0].to_dict("records")
    assert (row["verdict"], row["note"], row["seeds"]) == (verdict, note, len(aurocs))
    assert row["test_auroc"] == pytest.approx(np.mean(aurocs, axis=0)[1], nan_ok=True)


def test_the_setting_adds_jobs_and_changes_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def keys(config):
        files = [f"results/run/settings/{job}/job.json" for job in due(config, ["synthetic"])]
        jobs = [json.loads(Path(f).read_text())["settings"] for f in files if Path(f).exists()]
        return {job["job"]: job["key"] for job in jobs}

    small = {"n": [100], "seeds": [0], "models": ["scan"]}
    off, on = {"gap": small}, {"gap": small | {"assumptions": {}}}
    before, after, on = keys(off), keys(on), Plan(on)
    assert before
    assert before.items() < after.items()
    assert all("assumption" in name for name in after.keys() - before.keys())
    assert on.synthetic.assumptions.settings.models == on.settings.gap.models
    with pytest.raises(InputError, match="Add `assumptions"):
        due(off, ["gap/assumptions/aurocs.csv"])


def test_a_model_keeps_its_options_and_takes_the_tests_budget():
    theirs = {"models": ["smap_pred"], "options": {"hidden": 4}, "steps": 7, "n": [400]}
    ours = {"grid": {"lr": [0.5]}, "overrides": [{"models": ["smap_pred"], "epochs": 3}]}
    config = check_config({"gap": {"overrides": [theirs], "assumptions": ours}})
    for gap in (config.gap, check_config(config.model_dump(mode="json")).gap):
        spec, sgd, cells = vars(gap.comparison(gap.assumptions).training("smap_pred")).values()
        assert (spec.options["hidden"], sgd.steps, sgd.epochs) == (4, None, 3)
        assert cells == [{"lr": 0.5, "penalty": 0}]


@pytest.mark.parametrize(
    ("gap", "message"),
    [
        ({"generators": [{"name": "Assumptions"}]}, "Rename that generator"),
        ({"assumptions": {"overrides": [{"models": ["scan"], "n": [1000]}]}}, "Remove `n`"),
        (
            {
                "models": ["transmil"],
                "overrides": [{"models": ["transmil"], "options": {"heads": 3}}],
            },
            "do not divide the 16 features",
        ),
    ],
)
def test_settings_that_cannot_run_are_refused(gap, message):
    with pytest.raises(InputError, match=message):
        check_config({"gap": {"assumptions": {}} | gap})


OWN = """
import torch
from torch import nn


class Witness(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, batch):
        return batch.pad(self.score(batch.features).squeeze(1), -torch.inf).amax(dim=1)
"""


def test_a_users_model_gets_its_verdicts_on_the_page_and_from_an_archive(snakemake, tmp_path):
    (tmp_path / "witness.py").write_text(OWN)
    tests = {"models": ["mean_pred", "witness:Witness"], "n": 256, "n_test": 200}
    config = {
        "gap": {
            "models": ["logistic"],
            "n": [40],
            "n_test": 40,
            "bootstrap": {"draws": 10},
            "generators": [{"name": "small", "data": {"m": 2}}],
            "assumptions": tests | {"grid": {"lr": [0.1]}},
        },
    }
    out = tmp_path / "results/run"
    plan = snakemake(tmp_path, f"results/run/{TABLE}", "-n", config=config).stdout
    asked = re.findall(r"(?ms)^(?:local)?rule (\w+):.*?resources: (.*?)$", plan)
    on_gpu = {rule for rule, resources in asked if "gpu=1" in resources}
    assert on_gpu == {"fit_synthetic"}
    snakemake(tmp_path, f"results/run/{TABLE}", config=config)
    verdicts = pd.read_csv(out / TABLE).set_index(["model", "test"])["verdict"]
    assert list(verdicts["mean_pred"].index) == list(ASSUMPTION_TESTS)
    assert list(verdicts["mean_pred"]) == ["fail", "fail", "not decided"]
    assert verdicts["witness:Witness", "standard"] == "pass"

    run_in(tmp_path, config, "archive.zip")
    elsewhere = tmp_path / "elsewhere"  # without the model's code
    elsewhere.mkdir()
    shutil.copy(out / "archive.zip", elsewhere)
    snakemake(elsewhere, config={"redraw": "archive.zip"})
    redrawn = elsewhere / "results/run-redrawn"
    assert (redrawn / TABLE).read_bytes() == (out / TABLE).read_bytes()
    page = (redrawn / "index.html").read_text(encoding="utf-8")
    assert '<td class="HOLDS">pass</td>' in page
    assert '<td class="FAILS">fail</td>' in page
