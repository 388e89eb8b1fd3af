"""The summary says what the tables hold, worked out here by hand."""

import pandas as pd
import pytest

from bagbench.plan.run import Plan
from bagbench.report.facts import Facts
from bagbench.studies.summary.texts import on_cohort, on_study

FITS = [
    ("bayes", 100, 2, 0.98, None),
    ("bayes", 400, 2, 0.98, None),
    ("bayes", 900, 1, 0.70, None),
    ("scan", 400, 2, 0.97, "full"),
    ("smap_pred", 400, 2, 0.90, "reduced"),
    ("smap_pred", 900, 1, 0.69, "reduced"),
    ("mean_emb", 400, 2, 0.60, "full"),
    ("max_emb", 100, 2, 0.55, "full"),
    ("transmil", 400, 2, 0.50, "smoke"),
]


def study_text(folder, fits, seeds=1):
    table = pd.DataFrame(fits, columns=["model", "n", "delta", "test_auroc", "budget"])
    table.assign(seeds=seeds).to_csv(folder / "summary.csv", index=False)
    gaps = table[table["model"] != "bayes"].assign(mean=lambda t: 0.98 - t["test_auroc"])
    gaps = gaps.assign(low=gaps["mean"] - 0.02, high=gaps["mean"] + 0.02)
    pd.concat([gaps] * seeds).to_csv(folder / "differences.csv", index=False)
    return on_study(folder / "summary.csv", folder / "differences.csv", 2.0, 0.95)[0]


def test_the_gaps_are_of_one_point_and_leave_smoke_runs_out(tmp_path):
    text = study_text(tmp_path, FITS)
    assert "At N = 400 and Δ = 2, the Bayes estimator has a test AUROC of 0.980." in text
    assert "from 0.010 [-0.010, 0.030] for Scan to 0.380 [0.360, 0.400] for Mean" in text
    assert "the smallest gap is 0.080 [0.060, 0.100] for smAP" in text
    assert "smoke runs: TransMIL. Not trained at that point: Max" in text
    assert "1 of the 3 models compared had less than the paper's budget" in text


def test_a_single_model_is_not_counted_among_others(tmp_path):
    fits = [("bayes", 400, 2.0, 0.98, "full"), ("scan", 400, 2.0, 0.97, "reduced")]
    text = study_text(tmp_path, fits)
    assert text.startswith("1 model ran, at 1 point of")
    assert text.endswith("Reduced run: it had less than the paper's budget.")


def test_one_seeds_interval_does_not_stand_for_the_mean_of_several(tmp_path):
    assert "from 0.010 for Scan to 0.380 for Mean" in study_text(tmp_path, FITS, seeds=2)


def test_smoke_runs_alone_give_no_gap(tmp_path):
    assert "0.480" not in (text := study_text(tmp_path, [FITS[1], FITS[-1]]))
    assert "All were smoke runs" in text


def cohort_text(folder, tests):
    """Validation prefers the last model, and every interval is 0.1 either way."""
    Facts("2 folds", ["no", "yes"], False).write(folder / "facts.json")
    tables = {
        "scores": [
            {"model": m, "fold": 0, "seed": 0, "val_auroc": i, "val_loss": 0}
            for i, m in enumerate(tests)
        ],
        "answer": [
            {"metric": "auroc", "value": 0.8, "low": 0.7, "high": 0.9, "note": ""}
            | {"lead": 0.2, "lead_low": 0.1, "lead_high": 0.3, "folds": 1, "folds_scored": 1}
        ],
        "summary": [
            {"model": m, "metric": "auroc", "mean": a, "low": a - 0.1, "high": a + 0.1}
            for m, a in tests.items()
        ],
        "differences": [
            {"model": m, "other": o, "metric": "auroc", "difference": a - b}
            | {"low": a - b - 0.1, "high": a - b + 0.1}
            for m, a in tests.items()
            for o, b in tests.items()
        ],
        "splits": [{"case_id": case, "group": case, "part": "test"} for case in "abcabc"],
    }
    for name, rows in tables.items():
        pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)
    files = {name: folder / f"{name}.csv" for name in tables}
    return on_cohort(0.95, ["Drawn.", ""], facts=folder / "facts.json", **files)[0]


def test_the_leader_is_no_ceiling_and_its_lead_is_judged(tmp_path):
    text = cohort_text(tmp_path, {"supervised": 0.89, "clam": 0.85, "logistic": 0.6, "dsmil": 0.8})
    assert text.startswith("Choosing among 3 models within each fold gives a test AUROC of 0.800")
    assert "Validation chose DSMIL in 1" in text
    assert "CLAM leads with a test AUROC of 0.850 [0.750, 0.950]" in text
    assert "of DSMIL by 0.050 [-0.050, 0.150], which may be chance" in text
    assert "of Logistic by 0.250 [0.150, 0.350]." in text
    assert text.endswith("which flatters it. Drawn.")


@pytest.mark.parametrize(
    ("tests", "said"),
    [
        ({"clam": 0.8}, "CLAM gives a test AUROC of 0.800"),
        ({"clam": 0.8, "dsmil": 0.8}, "All have a test AUROC of 0.800."),
        ({"clam": 0.8, "dsmil": 0.8, "logistic": 0.5}, "CLAM shares the lead with DSMIL"),
    ],
)
def test_no_model_leads_its_equal(tmp_path, tests, said):
    assert said in (text := cohort_text(tmp_path, tests))
    assert " leads " not in text


def test_it_opens_the_page_and_ties_neither_study_to_the_other():
    plan = Plan({"synthetic": {}, "slides": {"cohorts": [{"name": "d", "source": "demo"}]}})
    first = plan.chapters[0]
    assert (first.title, first.leads, len(first.exhibits)) == ("Summary", True, 2)
    assert "drawn" in first.exhibits[1].arguments["caveats"][0]
    assert not [f for f in plan.target("synthetic") + plan.target("slides") if "summary_" in f]


def test_a_leaderboard_that_is_asked_for_opens_the_page_alone():
    slides = {"cohorts": [{"name": "d", "source": "demo"}]}
    plan = Plan({"synthetic": {}, "slides": slides, "leaderboard": {"public": []}})
    assert [chapter.title for chapter in plan.chapters if chapter.leads] == ["One leaderboard"]
    assert "Summary" in [chapter.title for chapter in plan.chapters]
