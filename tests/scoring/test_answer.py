"""The headline and its interval, against independent answers and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score

from bagbench.scoring.answer import answer
from bagbench.scoring.intervals import Estimate
from bagbench.scoring.resamples import Resamples
from bagbench.studies.final_scores import cohort_scores
from bagbench.tasks import TWO_CLASSES
from bagbench.tasks.base import LabelCell, LabelSpec
from bagbench.tasks.regression import Regression
from bagbench.tasks.survival import Survival
from benchmarks.coverage import Setting, simulate
from tests.support.new_cohorts import shifted, study, write_instances


def estimate(metric, labels, outputs, folds=1, groups=None, task=TWO_CLASSES, draws=2000):
    """Of a fixed model, which no fold has trained."""
    ids = [f"p{index:04}" for index in range(len(labels))]
    tests = pd.DataFrame({"slide_id": ids, "case_id": ids, "label": labels, "part": "test"})
    tests = tests.assign(group=ids if groups is None else groups, seed=0)
    tests = tests.assign(fold=np.arange(len(ids)) * folds // len(ids))
    trained = tests.assign(slide_id="other", part="train")
    resamples = Resamples(pd.concat([tests, trained]), draws, 0.95)
    return resamples.of_bags(task, metric, tests.assign(**task.answers(outputs[:, None])))


@pytest.mark.parametrize("right", [40, 38, 20])
def test_accuracys_interval_is_about_wilsons(right):
    labels = np.arange(40) % 2
    found = estimate("accuracy", labels, (labels - 0.5) * np.where(np.arange(40) < right, 1, -1))
    wilson = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=0.012)


def test_the_intervals_of_an_auroc_and_a_lead_are_about_delongs():
    generator, labels = np.random.default_rng(0), np.arange(600) % 2
    good = labels + generator.standard_normal(600)
    worse = good + generator.standard_normal(600)

    def wins(scores):
        return (scores[labels == 1, None] > scores[labels == 0]).astype(float)

    def half_width(pairs):
        return 1.96 * np.sqrt(sum(pairs.mean(axis).var(ddof=1) for axis in (0, 1)) / 300)

    first, second = (estimate("auroc", labels, scores) for scores in (good, worse))
    lead = first.minus(second)
    assert first.high - first.low == pytest.approx(2 * half_width(wins(good)), rel=0.06)
    assert lead["high"] - lead["low"] == pytest.approx(
        2 * half_width(wins(good) - wins(worse)), 0.06
    )


def test_two_perfect_models_are_not_known_to_be_perfect_or_equal():
    labels = np.arange(30) % 2
    perfect = estimate("auroc", labels, labels - 0.5, folds=5)
    lead = perfect.minus(perfect)
    assert 0.8 < perfect.low < 0.92 < perfect.high == 1
    assert lead["low"] < -0.05 < 0.05 < lead["high"]


def test_hospitals_are_resampled_whole():
    generator, hospitals = np.random.default_rng(0), np.arange(1000) // 100
    errors = np.abs(5 + generator.normal(0, 0.5, 10)[hospitals] + generator.normal(0, 0.3, 1000))
    for folds in (5, 10):
        found = estimate("mae", np.zeros(1000), errors, folds, hospitals.astype(str), Regression())
        expected = stats.ttest_1samp(errors.reshape(10, 100).mean(1), 0).confidence_interval()
        assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.03)


@pytest.mark.parametrize(("hospitals", "folds"), [(2, 1), (4, 1), (6, 3), (10, 5)])
def test_hospitals_that_each_hold_one_class_say_no_more_than_their_number_allows(hospitals, folds):
    generator, sites = np.random.default_rng(0), np.arange(30 * hospitals) // 30
    truth, covered = stats.norm.cdf(1 / np.sqrt(2 + 2 * 0.6**2)), []
    for _ in range(100):
        scores = generator.normal(sites % 2 + generator.normal(0, 0.6, hospitals)[sites])
        found = estimate("auroc", sites % 2, scores, folds, sites.astype(str), draws=500)
        covered.append(found.low <= truth <= found.high)
    assert np.mean(covered) >= 0.9


def test_calibration_and_r2_are_of_all_folds_together():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 2, 100)
    labels = (generator.random(100) < expit(logits)).astype(int)
    in_tens, at_once = (estimate("ece", labels, logits, folds) for folds in (10, 1))
    assert in_tens.low == 0 < in_tens.value == at_once.value < 0.12
    brier = estimate("brier", labels, logits, 10).value
    assert brier == pytest.approx(brier_score_loss(labels, expit(logits)))
    truth = logits[:30] + generator.normal(0, 2, 30)
    found = estimate("r2", truth, logits[:30], 10, task=Regression())
    assert found.value == pytest.approx(r2_score(truth, logits[:30]))


@pytest.mark.parametrize("by", ["patient", "hospital"])
def test_simulated_intervals_hold_the_truth_and_noise_is_no_finding(by):
    """A small form of `benchmarks.coverage`, with the slack that 120 runs of each need."""
    tasks = ("classes", "regression", "survival")
    noise, signal = (
        pd.DataFrame(simulate(Setting(task, 30, by, signal), runs=40) for task in tasks)
        for signal in ("none", "strong")
    )
    assert (noise["value"] - noise["truth"]).mean() == pytest.approx(
        0, abs=0.05
    )  # 3 standard errors
    assert noise[["above_chance", "ahead"]].mean().max() <= 0.05
    assert min(noise["covers"].mean(), signal["covers"].mean()) >= 0.9
    assert signal["above_chance"].mean() > 0.4
    assert signal["width"].min() > 0.05


def test_the_headline_is_that_of_each_folds_own_choice(tmp_path):
    labels = np.arange(60) % 2
    cohort = write_instances(tmp_path, shifted(labels, 0.3), label=labels)
    models = ["logistic", "mean_emb", "max_emb"]
    read = study(
        tmp_path,
        cohort,
        "texts/report_c_answer.txt",
        "slides/c/summary.csv",
        models=models,
        epochs=3,
    )
    chosen, floor, names = [], [], set()
    for _, fold in read("predictions").groupby("fold"):
        parts = dict(list(fold.groupby(["part", "model"])))
        area = {key: roc_auc_score(own["label"], own["logit"]) for key, own in parts.items()}
        loss = {key: TWO_CLASSES.score("nll", own) for key, own in parts.items()}
        best = max(models, key=lambda m: (round(area["val", m], 9), -loss["val", m]))
        chosen.append(area["test", best])
        floor.append(area["test", "logistic"])
        names.add(best)
    row = read("answer").iloc[0]
    assert len(names) > 1
    assert (row["metric"], row["folds"], row["folds_scored"]) == ("auroc", 5, 5)
    assert row["low"] < row["value"] == pytest.approx(np.mean(chosen))
    assert row["lead_low"] < row["lead"] == pytest.approx(np.mean(chosen) - np.mean(floor))
    shown = f"{row['value']:.3f} [{row['low']:.3f}, {row['high']:.3f}]"
    assert shown in (tmp_path / "results/run/texts/report_c_answer.txt").read_text()
    assert shown in " ".join(cohort_scores(tmp_path / "results/run/slides/c", 0.95, False).split())


def test_a_fold_whose_only_death_is_its_last_time_is_counted_with_that_cause(tmp_path):
    dead = np.arange(40) < 5
    months = np.where(dead, [99, 2, 3, 4, 5] * 8, 10 + np.arange(40))
    cohort = write_instances(tmp_path, shifted(dead, 1), time=months, event=dead.astype(int))
    targets = "texts/report_c_answer.txt", "figures/report_c_survival.pdf", "slides/c/summary.csv"
    targets += "texts/report_c_methods.txt", "tables/report_c_models.md"
    read = study(tmp_path, cohort | {"task": "survival"}, *targets, models=["logistic"])
    cause = "no test bag is known to outlast one with the event"
    assert read("answer").iloc[0][["folds", "folds_scored", "note"]].tolist() == [5, 4, cause]
    assert read("answer").iloc[0][["lead", "lead_low", "lead_high"]].tolist() == [0, 0, 0]
    assert read("summary").iloc[0]["note"] == f"{cause} (in 1 of 5 runs)"
    text = (tmp_path / "results/run/texts/report_c_answer.txt").read_text()
    assert f"It rests on 4 of the 5 folds: in the rest, {cause}." in text
    assert "over 32 slides" in text
    assert "rests on 4 of the 5 folds" in (tmp_path / "results/run" / targets[3]).read_text()
    assert "] in 4 of 5 runs" in (tmp_path / "results/run" / targets[4]).read_text()


@pytest.mark.parametrize(
    ("task", "metric", "labels", "cause"),
    [
        (TWO_CLASSES, "auroc", [0, 1, 0, 1, 1, 1], "a class has no test bag"),
        (Regression(), "spearman", [1, 2, 3, 4, 5, 5], "the test bags all have one label"),
    ],
)
def test_every_task_counts_the_folds_that_have_a_score(task, metric, labels, cause):
    ids, outputs = list("abcdef"), np.arange(6.0)[:, None]
    tests = pd.DataFrame({"slide_id": ids, "case_id": ids, "group": ids, "label": labels})
    tests = tests.assign(part="test", model="logistic", seed=0, fold=np.arange(6) // 2)
    tests = tests.assign(**task.answers(outputs))
    scores = pd.DataFrame(
        {"fold": fold, **{name: task.score(name, own) for name in task.metrics}}
        for fold, own in tests.groupby("fold")
    ).assign(model="logistic", seed=0, val_loss=0, **{f"val_{metric}": 0})
    splits = pd.concat([tests, tests.assign(slide_id="other", part="train")])
    first, *others = answer(task, scores, tests, Resamples(splits, 20, 0.95)).to_dict("records")
    assert [first[key] for key in ("value", "folds_scored", "note")] == [1, 2, cause]
    assert [row["folds_scored"] for row in others] == [3] * len(others)


def test_late_deaths_among_early_censorings_are_read_as_they_are():
    slides = {
        str(i): LabelCell(i, str(int(i < 80)), (str(10 + i // 2 * (1 + (i >= 80))),))
        for i in range(95)
    }
    asked, problems = LabelSpec("t.csv", {"time": "months", "censored": "censorship"}), []
    reading = Survival.read(slides, asked, problems)
    assert (sum(reading.labels.values()), problems) == (15, [])


def test_opposed_scores_with_unequal_intervals_have_a_difference():
    draws, seeds = np.linspace(0, 1, 20), pd.Series([0.0])
    unsure, sure = Estimate(1, 0, 1, draws, seeds), Estimate(0.5, 0.49, 0.51, -draws, seeds)
    found = unsure.minus(sure)
    assert found["low"] < -0.5
    assert found["high"] >= 0.51
