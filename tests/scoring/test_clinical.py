"""The statistics of a clinical paper, against scikit-learn, scikit-survival and planted truths."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

from bagbench import metrics
from bagbench.scoring.answer import with_thresholds
from bagbench.scoring.baselines import Baselines, of_covariates, of_sites
from bagbench.scoring.covariates import MISSING, levels, terms
from bagbench.scoring.patients import characteristics, subgroups
from bagbench.scoring.resamples import Resamples
from bagbench.scoring.survival import hazard_ratios, horizons
from bagbench.tasks import TWO_CLASSES
from bagbench.tasks.classes import Classes
from bagbench.tasks.regression import Regression
from bagbench.tasks.survival import Survival
from bagbench.tasks.thresholds import choose_threshold

SEEDS = range(5)


def cohort(labels, folds=5, **columns):
    """A `splits.csv` in which a fifth of each fold's other patients validate."""
    ids = [f"p{i:04}" for i in range(len(labels))]
    bags = pd.DataFrame({"slide_id": ids, "case_id": ids, "group": ids, "label": labels} | columns)
    order = bags.index.to_numpy()
    if folds == 1:
        return bags.assign(fold=0, part="test", seed=0)
    parts = (
        np.where(order % folds == k, "test", np.where(order // folds % 5 == k, "val", "train"))
        for k in range(folds)
    )
    return pd.concat([bags.assign(fold=k, part=part) for k, part in enumerate(parts)])


def predicted(task, splits, outputs):
    """The `predictions.csv` of a model whose answer for each patient is the same in every fold."""
    held = splits[splits["part"] != "train"]
    answers = task.answers(np.asarray(outputs, float)[held.index][..., None])
    return held.assign(model="m", seed=0, **answers).reset_index(drop=True)


def known(splits, **columns):
    return pd.DataFrame(columns, index=splits["case_id"].unique())


def by_name(rows, metric):
    return {row["baseline"]: row for row in rows if row["metric"] == metric}


@pytest.mark.parametrize("seed", SEEDS)
def test_average_precision_is_scikit_learns_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    labels, times = rng.permutation(60) % 3, rng.uniform(0.5, 2, (2, 60))
    logits = (rng.normal(size=(60, 3)) + np.eye(3)[labels]).round(1)
    expected = [
        reference.average_precision_score(labels == 0, logits[:, 0], sample_weight=w) for w in times
    ]
    assert metrics.auprc(labels == 0, logits[:, 0], times) == pytest.approx(expected)
    chances = np.exp(logits := rng.normal(size=(60, 3))) / np.exp(logits).sum(1, keepdims=True)
    macro = reference.average_precision_score(np.eye(3)[labels], chances)
    assert metrics.auprc(labels, logits) == pytest.approx(macro)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", [0.5, 0.9, 1])
def test_a_threshold_is_the_best_point_of_the_roc_curve(seed, target):
    rng = np.random.default_rng(seed)
    truth = np.arange(50) < 20
    scores = (rng.normal(size=50) + truth).round(1)
    false, true, _ = reference.roc_curve(truth, scores, drop_intermediate=False)

    def rates(point):
        calls = scores > choose_threshold(truth, scores, point)
        return calls[truth].mean(), (~calls[~truth]).mean()

    assert sum(rates("youden")) - 1 == pytest.approx((true - false).max())
    sensitivity, specificity = rates({"sensitivity": target})
    assert sensitivity >= target
    assert specificity == pytest.approx(1 - false[true >= target].min())
    sensitivity, specificity = rates({"specificity": target})
    assert specificity >= target
    assert sensitivity == pytest.approx(true[1 - false >= target - 1e-12].max())


def test_calls_are_at_each_folds_validation_threshold_and_scored_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    splits = cohort(labels := (rng.random(300) < 0.25).astype(int))
    table = predicted(TWO_CLASSES, splits, 2 * labels + rng.normal(size=300) - 3)
    tests = with_thresholds(TWO_CLASSES, table, "youden").query("part == 'test'")
    flipped = table.assign(label=table["label"].where(table["part"] == "val", 1 - table["label"]))
    again = with_thresholds(TWO_CLASSES, flipped, "youden").query("part == 'test'")
    assert again["threshold"].equals(tests["threshold"])

    truth, calls = tests["label"], tests["logit"] > tests["threshold"]
    expected = {
        "sensitivity": reference.recall_score(truth, calls),
        "specificity": reference.recall_score(truth, calls, pos_label=0),
        "ppv": reference.precision_score(truth, calls),
        "npv": reference.precision_score(truth, calls, pos_label=0),
    }
    resamples = Resamples(splits, 200, 0.95)
    for name, value in expected.items():
        assert resamples.of_bags(TWO_CLASSES, name, tests).value == pytest.approx(value)
    assert expected["sensitivity"] > 0.7  # at a probability of 0.5 it would be 0.16


def test_a_perfect_sensitivity_is_as_unsure_as_its_few_positives_make_it():
    splits = cohort(labels := np.arange(200) < 10, folds=1).astype({"label": int})
    tests = TWO_CLASSES.decided(predicted(TWO_CLASSES, splits, labels - 0.5), 0)
    found = Resamples(splits, 200, 0.95).of_bags(TWO_CLASSES, "sensitivity", tests)
    assert found.low == pytest.approx(0.69, abs=0.04)  # Clopper and Pearson's, for 10 of 10
    nobody = TWO_CLASSES.decided(tests, 9)
    assert np.isnan(Resamples(splits, 200, 0.95).of_bags(TWO_CLASSES, "ppv", nobody).value)


def test_net_benefit_follows_from_the_confusion_matrix():
    rng = np.random.default_rng(0)
    truth, chances = rng.random(80) < 0.3, rng.random(80)
    _, false, _, true = reference.confusion_matrix(truth, chances >= 0.2).ravel()
    benefit = metrics.net_benefit(truth, chances, np.array([0.2]))
    assert benefit == pytest.approx([(true - false / 4) / 80])


def survivors(seed, size=300, folds=1, effect=0.7):
    rng = np.random.default_rng(seed)
    risk, age, stage = (
        rng.normal(size=size),
        rng.normal(60, 10, size),
        rng.choice(["I", "II"], size),
    )
    death = rng.exponential(np.exp(-effect * risk - 0.03 * (age - 60) - 0.5 * (stage == "II")))
    lost = rng.exponential(2, size)
    splits = cohort((death < lost).astype(int), folds, time=np.ceil(30 * np.minimum(death, lost)))
    tests = predicted(Survival(), splits, risk).query("part == 'test'").assign(threshold=0.0)
    return splits, tests, known(splits, age=age, stage=stage)


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_hazard_ratios_are_scikit_survivals(seed):
    splits, tests, table = survivors(seed)
    found = hazard_ratios(tests, table, Resamples(splits, 10, 0.95))
    rarer = table["stage"].value_counts().idxmin()
    columns = np.column_stack(
        [
            tests["risk"] / tests["risk"].std(),
            tests["risk"] > 0,
            table["age"],
            table["stage"] == rarer,
        ]
    )
    outcome = Surv.from_arrays(tests["label"], tests["time"])

    def ratios(*kept):
        return np.exp(CoxPHSurvivalAnalysis(ties="efron").fit(columns[:, kept], outcome).coef_)

    assert found["ratio"].tolist() == pytest.approx([ratios(i)[0] for i in range(4)], 1e-4)
    adjusted = np.insert(ratios(0, 2, 3), 1, ratios(1, 2, 3)[0])
    assert found["adjusted_ratio"].tolist() == pytest.approx(adjusted, 1e-4)
    fit = PHReg(tests["time"].to_numpy(), columns[:, [0, 2, 3]], tests["label"], ties="efron").fit()
    ends = found.loc[[0, 2, 3], ["adjusted_low", "adjusted_high"]].to_numpy()
    assert ends == pytest.approx(np.exp(fit.conf_int()), 2e-3)  # ours has Student's quantile


def test_a_level_without_an_event_costs_no_other_term_its_estimate():
    splits, tests, table = survivors(0)
    resamples, is_alive = Resamples(splits, 10, 0.95), (tests["label"] == 0).to_numpy()
    lost = table.index[is_alive][:3]
    table.loc[lost] = np.nan
    found = hazard_ratios(tests, table, resamples)
    without = hazard_ratios(tests[~tests["case_id"].isin(lost)], table.dropna(), resamples)
    is_missing = found["level"].str.startswith(MISSING)
    assert found["adjusted_ratio"].isna().equals(is_missing)
    assert found["adjusted_ratio"].dropna()[1:].tolist() == pytest.approx(
        without["adjusted_ratio"][1:].tolist(), 1e-3
    )


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_time_dependent_auroc_and_follow_up_are_scikit_survivals(seed):
    splits, tests, _ = survivors(seed)
    tests.loc[tests["time"].idxmax(), "label"] = 1  # which scikit-survival needs
    found = horizons(tests, Resamples(splits, 50, 0.95))
    outcome = Surv.from_arrays(tests["label"], tests["time"])
    expected, _ = cumulative_dynamic_auc(outcome, outcome, tests["risk"], found["time"])
    assert found["value"].tolist() == pytest.approx(expected)
    times, followed = kaplan_meier_estimator(tests["label"] == 1, tests["time"], reverse=True)
    median = Survival().outcome(Survival().labels(tests))["Median follow-up"]
    assert float(median) == times[followed <= 0.5][0]


def labelled(task, signal, rng):
    """Labels of each kind that follow a signal, and a model's outputs for a guess at it."""
    noisy = signal + rng.logistic(size=len(signal))
    if task.kind == "survival":
        death, lost = rng.exponential(np.exp(-signal)), rng.exponential(2, len(signal))
        return cohort((death < lost).astype(int), time=np.minimum(death, lost)), lambda s: s
    if task.outputs > 1:
        return cohort(np.digitize(noisy, [-1, 1])), lambda s: np.outer(s, [-1, 0, 1])
    return cohort((noisy > 0).astype(int) if task.has_classes else noisy), lambda s: s


TASKS = [TWO_CLASSES, Classes(("a", "b", "c")), Regression(), Survival()]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: type(task).__name__)
@pytest.mark.parametrize("is_new", [False, True])
def test_an_image_adds_only_what_the_covariates_lack(task, is_new):
    rng = np.random.default_rng(1)
    age, other, noise = rng.normal(size=(3, 400))
    splits, outputs = labelled(task, 1.2 * age + 1.2 * other, rng)
    image = predicted(task, splits, outputs(age + (other if is_new else 0.3 * noise)))
    age[:20], sex = np.nan, rng.choice(np.array(["f", "m", None]), 400)
    table = known(splits, age=60 + 10 * age, sex=sex)
    rows = of_covariates(Baselines(task, splits, "case_id", 50, 0.95), table, image)
    found = by_name(rows, task.primary)
    assert found["covariates"]["low"] > (task.metrics[task.primary].chance + 0.05)
    assert (found["covariates_and_image"]["difference_low"] > 0) == is_new


def test_many_useless_covariates_do_not_hide_a_good_image_in_a_small_cohort():
    rng = np.random.default_rng(0)
    splits = cohort(labels := np.arange(100) // 5 % 2)
    image = predicted(TWO_CLASSES, splits, 6 * labels - 3 + rng.normal(0, 2, 100))
    table = known(splits, age=rng.normal(size=100), stage=rng.integers(14, size=100).astype(str))
    rows = of_covariates(Baselines(TWO_CLASSES, splits, "case_id", 50, 0.95), table, image)
    assert by_name(rows, "auroc")["covariates_and_image"]["value"] > 0.85


def test_a_patient_counts_once_in_the_follow_up_and_alone_shows_no_age():
    bags = cohort([0] * 6 + [1], folds=1, time=[1, 1, 1, 1, 8, 9, 9])
    bags.loc[:3, "case_id"] = "p"
    table = characteristics(Survival(), bags, pd.DataFrame({"age": np.arange(7)}), "patients")
    assert table["All"][1] == "8"
    assert table["with the event"][2] == ""


def test_classes_are_recoded_by_the_names_that_occur():
    ours, theirs = Classes.restored({"names": ["negative", "B"]}), Classes(("B", "C", "D"))
    assert ours.recoded([1, 1], theirs) == [0, 0]
    assert ours.recoded([0, 1], theirs) is None
    assert TWO_CLASSES.recoded([0, 1], Classes(("Tumor", "normal"))) == [1, 0]
    assert Regression().recoded([0.5], Survival()) is None
    assert np.isnan(metrics.auprc([1, 1], [0.1, 0.2]))


def hospitals(by_site, sites=12):
    """Features show the site. The label is the site's, or else the patient's own."""
    rng = np.random.default_rng(0)
    site, own = rng.integers(sites, size=300), rng.integers(2, size=300)
    splits = cohort(site % 2 if by_site else own)
    means = 3 * rng.normal(size=(sites, 40))[site] + rng.normal(size=(300, 40))
    means[:, 0] = 2 * own + rng.normal(size=300)
    baselines = Baselines(TWO_CLASSES, splits, "case_id", 100, 0.95)
    means, table = (
        known(splits).assign(**dict(zip(map(str, range(40)), means.T, strict=True))),
        known(splits, site=site.astype(str)),
    )
    floor = baselines.floor(means)
    return by_name(of_sites(baselines, table["site"], "a column", floor, means), "auroc")


def test_a_label_that_is_only_the_hospital_is_lost_in_folds_by_site():
    found = hospitals(by_site=True)
    assert found["site"]["value"] == 1
    assert found["floor_by_site"]["low"] < 0.5
    assert found["floor_by_site"]["difference_high"] < -0.1


def test_a_label_of_the_patients_own_survives_folds_by_site():
    found = hospitals(by_site=False)
    assert found["site"]["low"] < 0.5 < found["site"]["high"]
    assert found["floor_by_site"]["value"] > 0.8


def test_two_sites_of_one_class_each_allow_no_folds():
    found = hospitals(by_site=True, sites=2)
    assert found["floor_by_site"]["note"] == "no folds by site have every label on both sides"


def test_terms_are_defined_by_the_training_rows_and_drop_nobody():
    train = pd.DataFrame({"age": [50, 60, 70, np.nan], "stage": ["I", "I", "II", None]})
    new = pd.DataFrame({"age": [80, np.nan], "stage": ["IV", "II"]})
    assert terms(new, train).to_dict("list") == {
        ("age", ""): [2, 0],
        ("age", MISSING): [0, 1],
        ("stage", "II"): [0, 1],
        ("stage", MISSING): [0, 0],
    }


def test_a_measurement_is_divided_at_its_median_and_a_few_numbers_are_levels():
    assert levels(pd.Series([1, 2, 3, 4, 5, 6, 7, None])).tolist() == [
        *["≤ 4"] * 4, *["> 4"] * 3, MISSING
    ]  # fmt: skip
    assert levels(pd.Series([10, 2.0, 2])).cat.categories.tolist() == ["2", "10", MISSING]


def test_subgroups_and_the_table_of_patients_count_everybody():
    rng = np.random.default_rng(0)
    splits = cohort(labels := rng.integers(2, size=120), folds=1)
    tests = predicted(TWO_CLASSES, splits, labels + rng.normal(size=120))
    tests = TWO_CLASSES.decided(tests, 0.5).set_index("case_id", drop=False)
    table = known(splits, sex=np.array(["f", "m", "m", None] * 30), age=np.arange(120.0))
    found = subgroups(TWO_CLASSES, tests, table, Resamples(splits, 20, 0.95))
    found = found.query("metric == 'auroc'").set_index("level")
    assert found["patients"].to_dict() == {
        "f": 30,
        "m": 60,
        MISSING: 30,
        "≤ 59.5": 60,
        "> 59.5": 60,
    }
    women = tests[table["sex"] == "f"]
    expected = reference.roc_auc_score(women["label"], women["logit"])
    assert found["value"]["f"] == pytest.approx(expected)

    described = characteristics(TWO_CLASSES, tests, table, "patients")
    assert described["All"].tolist() == [
        *("120", "30 (25%)", "60 (50%)", "30 (25%)", "59.5 [29.75, 89.25]", "0 (0%)")
    ]
    assert described["positive"][0] == str(labels.sum())
