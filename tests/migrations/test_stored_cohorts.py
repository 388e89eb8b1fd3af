"""What the second release stored of users' cohorts still predicts, redraws and can be kept."""

import numpy as np
import pandas as pd
import pytest
import torch

from bagbench.io.csv import read_csv
from bagbench.scoring.inference import infer_slides
from bagbench.scoring.predictions import read_predictions
from bagbench.training.fold_bags import SlideBags
from bagbench.training.weights import read_weights, write_weights
from tests.support.releases import unpack_release
from tests.support.runs import run_in

COHORTS = ("grade", "age", "life")


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack_release(tmp_path, "v2"))
    return tmp_path / "results/own"


def test_weights_of_every_task_predict_as_they_did_also_when_saved_again(own):
    files = sorted(own.glob("slides/*/models/*/fold0_seed0.safetensors"))
    assert len(files) == 11
    for file in files:
        cohort, model = file.parents[2], file.parent.name
        write_weights(own / "again", read_weights(file))
        weights = read_weights(own / "again")
        then = read_predictions(cohort / f"predictions/{model}/fold0_seed0.slides.parquet")[0]
        slides = then.explode("slide_id")[["slide_id", "case_id"]]
        bags = SlideBags(slides, own / "slides/grade/bags", weights.task, weights.details["unit"])
        votes = infer_slides([weights], bags, torch.device("cpu"))[0]
        for name, values in weights.task.answers(votes).items():
            np.testing.assert_allclose(values, then[name], 1e-4, 1e-4, err_msg=str(file))


def test_the_archive_redraws_with_its_own_numbers_and_gains_an_answer(own):
    run_in(own.parents[1], {"redraw": str(own / "archive.zip")}, "index.html")
    redrawn = own.with_name("own-redrawn")
    for file in [*own.glob("tables/report_*_models.csv"), *own.glob("figures/report_*_roc.csv")]:
        pd.testing.assert_frame_equal(read_csv(redrawn / file.relative_to(own)), read_csv(file))
    for name in COHORTS:
        value = read_csv(redrawn / f"slides/{name}/answer.csv")["value"][0]
        then = (own / f"texts/report_{name}_answer.txt").read_text()
        assert f"within each fold avoids that, and gives {value:.3f}" in then
    assert "As archived" in (redrawn / "index.html").read_text()
