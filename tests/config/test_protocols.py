"""What `recommended` and `published` supply, and that a setting which is given wins."""

import numpy as np
import pandas as pd
import pytest

from bagbench.config.root import check_config
from bagbench.config.slides import PAPER_MODELS, Adam
from bagbench.io.errors import InputError
from bagbench.plan.run import Plan
from tests.support.new_cohorts import shifted, study, write_cohort, write_instances

OWN = {"name": "c", "source": "features", "path": "in"}
SMALL = [{"models": ["clam"], "options": {"embedding": 16, "hidden": 8}}]


def resolved(cohort=OWN, **settings):
    """Also as it is when the run's `config.yaml` or archive is read again."""
    config = check_config({"slides": {"cohorts": [cohort], **settings}})
    first, again = (
        own.slides.of(own.slides.cohorts[0])
        for own in (config, check_config(config.model_dump(mode="json")))
    )
    assert (first.models, first.folds, dict(first.split)) == (
        again.models,
        again.folds,
        dict(again.split),
    )
    assert first.training("clam").protocol == again.training("clam").protocol
    return first


def folds_of(folder, monkeypatch, cohort, **settings):
    monkeypatch.chdir(folder)
    folds = Plan({"slides": {"cohorts": [cohort], **settings}}).slides.folds_of("c")
    return [recipe.fold(folds.members) for recipe in folds.recipes]


def test_a_cohort_of_ones_own_gets_the_recommended_protocol():
    own = resolved()
    assert (own.models, own.folds, own.split.kind) == (["logistic", "auto", "clam"], 5, "kfold")
    assert (own.optimiser.standardise, own.optimiser.balanced) == (True, False)


@pytest.mark.parametrize(
    "cohort", [OWN | {"protocol": "published"}, {"name": "c", "source": "camelyon16"}]
)
def test_the_published_protocol_is_the_papers(cohort):
    paper = resolved(cohort)
    assert (paper.models, paper.folds, paper.split.kind) == (PAPER_MODELS, 10, "draws")
    assert paper.training("clam").protocol == Adam()
    assert paper.training("clam").protocol.budget(50) == (200, 50, 20)


def test_a_setting_that_is_given_wins_even_if_it_is_the_papers():
    own = resolved(folds=10, standardise=False, epochs=200, split={"val": 0.1}, grid={"lr": [1e-4]})
    assert (own.folds, own.split.val, own.split.kind) == (10, 0.1, "kfold")
    assert not own.optimiser.standardise
    assert own.training("clam").protocol.budget(1000) == (200, 2, 5)
    assert own.training("clam").cells == [{"lr": 1e-4}]


def test_one_fold_or_a_test_share_asks_for_draws():
    asked = resolved(folds=1), resolved(OWN | {"folds": 1}), resolved(split={"test": 0.2})
    assert [own.split.kind for own in asked] == ["draws"] * 3


def test_a_smaller_cohort_gets_more_epochs():
    adam = resolved().training("clam").protocol
    assert [adam.budget(bags).epochs for bags in (20, 100, 5000)] == [200, 100, 20]


@pytest.mark.parametrize(("positives", "count"), [(15, 5), (4, 4), (3, 3)])
def test_every_patient_is_tested_once(tmp_path, monkeypatch, positives, count):
    labels = (np.arange(30) < positives).astype(int)
    folds = folds_of(
        tmp_path, monkeypatch, write_cohort(tmp_path, shifted(labels, 1), label=labels)
    )
    tested = [member.slide_id for fold in folds for member in fold["test"]]
    assert (len(folds), len(tested), len(set(tested))) == (count, 30, 30)


def test_all_of_ones_own_splits_are_used(tmp_path, monkeypatch):
    labels = np.arange(28) % 2
    cohort = write_cohort(tmp_path, shifted(labels, 1), label=labels) | {"splits": "folds.csv"}
    parts = {f"fold_{k}": np.where(np.arange(28) // 4 == k, "test", "train") for k in range(7)}
    pd.read_csv(tmp_path / "labels.csv").assign(**parts).to_csv(tmp_path / "folds.csv", index=False)
    assert len(folds_of(tmp_path, monkeypatch, cohort)) == 7
    assert len(folds_of(tmp_path, monkeypatch, cohort, folds=2)) == 2


def test_the_folds_are_the_same_whichever_class_is_named_first(tmp_path, monkeypatch):
    labels, found = np.arange(30) % 2, []
    for names in ("AB", "BA"):
        cohort = write_cohort(
            tmp_path / names, shifted(labels, 1), label=[names[i] for i in labels]
        )
        folds = folds_of(tmp_path / names, monkeypatch, cohort)
        found.append([[m.slide_id for m in part] for fold in folds for part in fold.values()])
    assert found[0] == found[1]


def test_hospitals_are_dealt_so_that_every_part_has_both_classes(tmp_path, monkeypatch):
    sites = np.arange(60) // 4
    labels = np.where(sites < 7, np.arange(60) % 2, 0) | (sites >= 13)
    cohort = write_cohort(tmp_path, shifted(labels, 1), label=labels, site=sites)
    for seed in range(10):
        folds = folds_of(tmp_path, monkeypatch, cohort | {"group_by": "site"}, split={"seed": seed})
        assert all({m.label for m in part} == {0, 1} for fold in folds for part in fold.values())


@pytest.mark.parametrize("model", ["scan", "bayes_mil_sdpr", "dsmil", "max_pred"])
def test_a_model_that_must_know_the_positive_class_asks(tmp_path, monkeypatch, model):
    labels = np.arange(20) % 2
    cohort = write_cohort(tmp_path, shifted(labels, 1), label=np.where(labels, "left", "right"))
    with pytest.raises(InputError, match=f"{model} must know.*'left' or 'right'.*`positive`"):
        folds_of(tmp_path, monkeypatch, cohort, models=[model])
    assert len(folds_of(tmp_path, monkeypatch, cohort | {"positive": "left"}, models=[model])) == 5


def test_features_in_their_own_units_and_a_rare_class_are_learnt_as_they_are(tmp_path):
    labels = (np.arange(100) % 25 < 6).astype(int)
    bags = shifted(labels, 1) * [0.01, 3000, 50, 1] + [0.2, 9000, 120, 0]
    cohort = write_instances(tmp_path, bags, label=labels)
    read = study(
        tmp_path, cohort, models=["clam"], overrides=SMALL, folds=3, grid={"lr": [1e-3]}, epochs=15
    )
    assert read("answer").set_index("metric")["value"]["auroc"] > 0.85
    tests = read("predictions").query("part == 'test'")
    assert tests["probability"].mean() == pytest.approx(0.24, abs=0.05)


def test_the_default_models_run_on_bags_without_positions_and_the_chosen_one_is_drawn(tmp_path):
    labels = np.arange(24) % 2
    cohort = write_cohort(tmp_path, shifted(labels, 1), label=labels)
    targets = ["slides/c/answer.csv", "slides/c/heatmaps/chosen"]
    targets += [f"slides/c/heatmaps/{model}" for model in ("logistic", "auto", "clam")]
    read = study(tmp_path, cohort, *targets, overrides=SMALL, folds=3, epochs=2)
    scores, splits = read("scores"), read("splits").query("part == 'test'")
    assert set(scores["model"]) == {"logistic", "auto", "clam"}
    best = scores.sort_values(["val_auroc", "val_loss"], ascending=[False, True])
    drawn = read("heatmaps/chosen/top_patches")
    for model, fold in best.drop_duplicates("fold")[["model", "fold"]].to_numpy():
        own = splits.loc[splits["fold"] == fold, ["slide_id"]]
        expected = own.merge(read(f"heatmaps/{model}/top_patches"))
        pd.testing.assert_frame_equal(own.merge(drawn)[list(expected)], expected)
