"""The leaderboard's numbers, and the benchmark's settings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import entropy, spearmanr
from sklearn.metrics import roc_auc_score

from bagbench.config.process import Process
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.plan.resources import generating
from bagbench.scoring.posterior_match import MEASURES, match_maps
from bagbench.studies.leaderboard import tables
from bagbench.studies.leaderboard.results import Board
from bagbench.studies.shifted_mean.design import plan_studies
from bagbench.synthetic.bayes import instance_posterior
from bagbench.synthetic.generator import generate


def test_measures_of_a_map_agree_with_scikit_learn_and_scipy():
    bags = generate(Process(m=1, s_low=6, s_high=9), 40, 2.0, 9000)
    values, truth = bags.features[:, 0].round(), bags.instance_labels  # with ties
    posterior = instance_posterior(bags)
    rows = [r for r in np.split(np.arange(len(values)), bags.starts[1:]) if truth[r].any()]
    doubt = entropy([posterior, 1 - posterior])
    expected = [
        roc_auc_score(truth, values),
        np.mean([roc_auc_score(truth[r], values[r]) for r in rows]),
        np.mean([spearmanr(posterior[r], values[r]).statistic for r in rows]),
        np.mean([spearmanr(doubt[r], values[r]).statistic for r in rows]),
    ]
    found = match_maps(bags, {"score": values, "flat": np.ones(len(values))})
    assert [found["score"][name] for name in MEASURES] == pytest.approx(expected)
    assert [found["flat"][name] for name in MEASURES] == [0.5, 0.5, 0, 0]


def test_bags_needed_is_the_size_from_which_the_gap_stays_closed(monkeypatch):
    gaps = {
        "bayes": [0, 0, 0],
        "never": [0.005, 0.005, 0.02],
        "relapsed": [0.005, 0.05, 0.004],
        "later": [0.05, 0.005, 0.003],
        "always": [0.005, 0.005, 0.002],
    }
    runs = pd.DataFrame(
        {"generator": "g", "model": model, "n": n, "delta": 2, "seed": seed, "gap": gap + luck}
        for model, values in gaps.items()
        for n, gap in zip([10, 20, 40], values, strict=True)
        for seed, luck in enumerate([0, 0] if model == "bayes" else [-0.02, 0.02])
    )
    scores = runs.assign(test_auroc=0.9 - runs["gap"], test_ece=0.1, test_nll=0.3, budget="full")
    draws = runs.query("model != 'bayes'").merge(pd.Series([-0.1, 0, 0.1], name="error"), "cross")
    draws["difference"] = draws["gap"] + draws["error"]
    maps = runs.drop(columns="gap").assign(map="score", instance_auroc=0.7)
    stored = {"scores": scores, "draws": draws, "localisation": maps}
    monkeypatch.setattr(Board, "_read", lambda _, table: stored[table])
    numbers, shown = tables.gaps(sweeps=[{"generator": "g", "level": 0.5}])
    assert numbers["model"].tolist() == ["bayes", "always", "later", "relapsed", "never"]
    assert shown["Bags needed"].tolist() == ["", "≤ 10", "20", "40", "> 40"]
    assert shown["Gap"].iloc[-1] == "0.020 [-0.030, 0.070]"


def test_the_preset_has_every_kind_of_generator():
    preset = Path(__file__).parents[2] / "presets/gap.yaml"
    plans = plan_studies(check_config(yaml.safe_load(preset.read_text(encoding="utf-8"))))
    assert plans["gap/paper"].settings.data == Process()
    for field in ("layout", "direction", "correlation", "dof"):
        assert len({getattr(plan.settings.data, field) for plan in plans.values()}) >= 2


def test_a_generator_has_its_own_test_set_and_budget():
    shared = [{"models": ["max_pred"], "epochs": 7, "batch_size": 16}]
    own = {"name": "b", "n_test": 30, "overrides": [{"models": ["max_pred"], "epochs": 9}]}
    gap = {"n": [100], "overrides": shared, "generators": [{"name": "a"}, own]}
    studies = [plan.settings for plan in plan_studies(check_config({"gap": gap})).values()]
    budgets = [(study.n_test, study.training("max_pred").protocol) for study in studies]
    assert [(n, sgd.epochs, sgd.batch_size) for n, sgd in budgets] == [(1000, 7, 16), (30, 9, 16)]


def test_memory_follows_the_scale_of_slides():
    for scale, floor, patches in (1, 10, 21_500), (0.01, 5000, 5000):
        asked = generating(Process(layout="slide", scale=scale, min_patches=floor), 1000)
        assert 1 < asked.megabytes / (1000 * patches * 32 * 4e-6) < 6


@pytest.mark.parametrize(
    ("generators", "message"),
    [
        ([{"name": "a"}, {"name": "A"}], "the name 'A' is taken"),
        ([{"name": "../a"}], "cannot name a folder"),
        ([{"name": "a", "overrides": [{"models": ["scan"], "n": [99]}]}], "n = 99, which no sweep"),
        ([{"name": "a", "delta": 0}], "a shift of 0"),
        ([{"name": "a", "data": {"dof": 2}}], "dof"),
        ([{"name": "a", "data": {"corelation": 0.5}}], "Did you mean 'correlation'"),
        ([{"name": "a", "data": {"m": 9}, "models": ["transmil"]}], "heads do not divide"),
    ],
)
def test_a_bad_generator_is_refused(generators, message):
    with pytest.raises(InputError, match=message):
        check_config({"gap": {"generators": generators}})
