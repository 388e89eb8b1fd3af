"""The shipped leaderboard, against the preset that made it."""

import shutil

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.plan.run import Plan
from bagbench.runtime.leaderboard import Rivals
from bagbench.synthetic.bayes import bayes_log_odds
from bagbench.synthetic.generator import shared_test_bags
from tests.support.runs import ROOT

FILE = ROOT / "results/leaderboard.zip"
PRESET = yaml.safe_load((ROOT / "presets/leaderboard.yaml").read_text("utf-8"))


def test_it_is_small_and_has_every_synthetic_fit_of_the_preset():
    assert FILE.stat().st_size <= 10_000_000
    gap, sets = check_config(PRESET).gap, Rivals(FILE).sets
    for generator in gap.generators:
        for n in generator.n or gap.n:
            models = sets[f"{generator.name}, N = {n}"]["models"]
            seeds = {name: about["seeds"] for name, about in models.items() if name != "bayes"}
            assert seeds == dict.fromkeys(generator.models or gap.models, gap.seeds)


def test_it_has_every_model_of_every_real_set_of_the_preset():
    slides, rivals = check_config(PRESET).slides, Rivals(FILE)
    for cohort in slides.cohorts:
        ranked = set(slides.of(cohort).models) - {"position"}
        assert set(rivals.sets[cohort.name]["models"]) == ranked
        assert cohort.name in rivals.fingerprints


def test_the_preset_can_enter_it(tmp_path, monkeypatch):
    """A change to a generator, or to its version, would have every entry refused."""
    monkeypatch.chdir(tmp_path)
    plan = Plan(PRESET | {"leaderboard": {"rivals": str(FILE), "models": ["mean_pred"]}})
    entered = plan.leaderboard.write_leaderboard().values["sets"]
    assert len(entered) == 20
    assert entered.keys() <= Rivals(FILE).fingerprints.keys()


def test_the_real_musk1_can_enter_it_but_not_with_a_bag_missing(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (real_data / "musk/musk1.csv").read_text("utf-8").splitlines(keepends=True)
    table = tmp_path / "data/musk/musk1.csv"
    table.parent.mkdir(parents=True)
    entry = PRESET | {"gap": None, "leaderboard": {"rivals": str(FILE), "models": ["mean_pred"]}}

    table.write_text("".join(rows), "utf-8")
    assert list(Plan(entry).leaderboard.write_leaderboard().values["sets"]) == ["musk1"]

    last = rows[-1].split(",")[1]
    table.write_text("".join(row for row in rows if row.split(",")[1] != last), "utf-8")
    with pytest.raises(InputError, match="'musk1' differs in"):
        Plan(entry).leaderboard.write_leaderboard()


def test_its_scores_are_those_of_its_predictions_on_todays_test_bags():
    gap, rivals = check_config(PRESET).gap, Rivals(FILE)
    study = gap.study(next(each for each in gap.generators if each.name == "kinds"))
    bags = shared_test_bags(study.data, study.n_test, study.size_sweep.delta)
    stored, models = rivals.arrays("kinds, N = 400"), rivals.sets["kinds, N = 400"]["models"]
    by_id = np.argsort(bags.ids)
    assert stored["bayes/0"].ravel() == pytest.approx(bayes_log_odds(bags)[by_id], abs=1e-4)
    for name, about in models.items():
        each = [stored[f"{name}/{seed}"].ravel() for seed in about["seeds"] or [0]]
        aurocs = [roc_auc_score(bags.labels[by_id], logits) for logits in each]
        assert about["score"] == pytest.approx(np.mean(aurocs), abs=1e-6)


def test_another_copy_of_patchcamelyon_is_refused_before_it_is_encoded(
    real_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for part in ("train", "valid", "test"):
        shutil.unpack_archive(real_data / f"pcam/{part}.zip", "data/pcam")
    entry = PRESET | {"gap": None, "leaderboard": {"rivals": str(FILE), "models": ["mean_pred"]}}
    assert len(Plan(entry).leaderboard.write_leaderboard().values["sets"]) == 6

    next(tmp_path.glob("data/pcam/train/0/*")).unlink()
    with pytest.raises(InputError, match="'lesion1_n100' differs in: number of patches"):
        Plan(entry).leaderboard.write_leaderboard()
