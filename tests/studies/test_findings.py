"""What a self-fitting model found, from its fit to the log, the scores and the page."""

import sys

import pandas as pd
import pytest

import bagbench
from bagbench.config.process import Process
from bagbench.io.csv import read_csv, write_csv
from bagbench.io.errors import InputError
from bagbench.plan.run import Plan
from bagbench.studies.findings.texts import grouped
from tests.support.planted_tasks import write_study
from tests.support.runs import run_in

MODELS = """
import torch
import bagbench

class Silent(bagbench.SelfFitting):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))

    def fit(self, train, val):
        self.seen += train.width

    def forward(self, batch):
        return batch.pad(batch.features[:, 0]).sum(1)

class Loud(Silent):
    def finding(self):
        return f"=1+1 <b>bags</b>:\\n\\n{self.seen:.0f}."

class Wrong(Silent):
    def finding(self):
        return self.seen
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "finders.py").write_text(MODELS)
    yield tmp_path
    sys.modules.pop("finders", None)


def test_it_reaches_the_log_the_scores_and_the_page_as_text(folder):
    config = write_study(folder, patients=30)
    config["slides"]["cohorts"][2:] = []
    config["slides"]["cohorts"][1]["models"] = ["finders:Silent"]
    config["slides"] |= {"models": ["logistic", "finders:Loud"], "heatmaps": {"models": []}}
    config["gap"] = {
        "models": ["logistic", "finders:Loud"],
        "n": [20],
        "seeds": [0, 1],
        "n_test": 40,
        "bootstrap": {"draws": 20},
        "generators": [{"name": "g", "data": {"m": 4}}],
    }
    run_in(folder, config, "index.html")
    results, said = folder / "results/t", "=1+1 <b>bags</b>: 4."

    log = next(results.glob("logs/fit_synthetic/**/finders*/**/*.log"))
    assert log.read_text().strip().endswith(f". {said}")
    scores = read_csv(results / "gap/g/scores.csv", ["finding"])
    assert list(scores["finding"]) == ["", "", "", "", said, said]
    assert f"'{said}" in (results / "gap/g/scores.csv").read_text()
    findings = read_csv(results / "slides/grade/scores.csv", ["finding"])["finding"]
    assert list(findings.str.count("Class '")) == [0, 0, 3, 3]

    page = (results / "index.html").read_text()
    assert "finders:Loud: =1+1 &lt;b&gt;bags&lt;/b&gt;: 4. (2 of 2 fits.)" in page
    assert "Class &#39;I&#39;: =1+1" in page
    assert "<b>" not in page
    assert page.count("What the models found</h3>") == 1  # nothing was found of the age


def test_a_finding_that_is_no_text_is_refused(folder):
    bags = bagbench.generate(Process(m=4), 8, 2.0, 9000)
    with pytest.raises(InputError, match="`finding` returned a Tensor"):
        bagbench.fit("finders:Wrong", bags, bags)


@pytest.mark.parametrize(
    ("said", "text"),
    [
        (
            ["A. B. C.", "A. B. C.", "A. B. D.", "A. B.", "A."],
            "A. (5 of 5 fits.) B. (4 of 5 fits.)",
        ),
        (["A. B.", "A. B.", "No."], "A. B. (2 of 3 fits.)"),
        (["A. C.", "B. C.", "B. D."], "B. (2 of 3 fits.)"),
        (
            ["A.", "A.", "B.", "B."],
            "Its 4 fits do not agree on a finding. scores.csv has each one's.",
        ),
        (["A.", "", ""], "Its 3 fits do not agree on a finding. scores.csv has each one's."),
        (["NA"], "NA (Its one fit.)"),
    ],
)
def test_a_cohort_has_one_finding_which_most_of_its_fits_share(said, text, tmp_path):
    write_csv(tmp_path / "scores", pd.DataFrame({"model": "scan", "finding": said}))
    assert grouped(tmp_path / "scores") == [f"Scan: {text}"]


def test_a_synthetic_study_has_a_finding_for_each_size(tmp_path):
    said = ["No.", "No.", "A.", "A.", "A.", "A."]
    fits = pd.DataFrame({"model": "scan", "n": [1, 1, 2, 2, 3, 3], "delta": 2, "finding": said})
    write_csv(tmp_path / "scores", fits)
    assert grouped(tmp_path / "scores") == [
        "Scan (N = 3; N = 2): A. (2 of 2 fits.)",
        "Scan (N = 1): No. (2 of 2 fits.)",
    ]
    write_csv(tmp_path / "scores", fits.drop(columns="finding"))
    assert grouped(tmp_path / "scores") == []


@pytest.mark.parametrize("paper_exhibits", [None, True, False])
def test_a_cohort_shows_them_once_in_either_form(folder, paper_exhibits):
    cohort = {"name": "d", "source": "demo", "paper_exhibits": paper_exhibits}
    plan = Plan({"slides": {"cohorts": [cohort], "models": ["scan"]}})
    assert plan.report.target().count("texts/findings_slides_d.txt") == 1
