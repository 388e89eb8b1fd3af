"""The order of a table's rows is never taken for that of slices."""

import numpy as np
import pytest
import torch

from bagbench.bags.store import Bags, write_bags
from bagbench.cohorts.inventory import Slide
from bagbench.cohorts.listing import list_slides
from bagbench.config.registry import ModelSpec
from bagbench.io.errors import InputError
from bagbench.io.names import slide_file
from bagbench.plan.run import Plan
from bagbench.scoring.new_slides import predict_slides
from bagbench.tasks import TWO_CLASSES
from bagbench.training.weights import Weights
from tests.cohorts.test_slice_tables import SLICES, save
from tests.support.new_cohorts import shifted, write_cohort

pytestmark = pytest.mark.usefixtures("empty_folder")

ALONG_THE_ORDER = ["position", "abmil_conv_pred", "transmil", "transmil_nystrom"]


@pytest.mark.parametrize("more", [{}, {"x": SLICES % 2, "y": SLICES // 2}])
def test_scans_true_asks_for_the_column_of_positions(planned, more):
    with pytest.raises(InputError, match=r"t\.csv: no column says where.*`columns\.position`"):
        planned(path=save(**more), scans=True)
    found, plan = planned(path=save(depth=SLICES), scans=True, columns={"position": "depth"})
    assert found.of_scans
    assert plan.cohorts.study_of("c").models == ["logistic", "position"]


@pytest.mark.parametrize("cohort", ["c", "shares"])
@pytest.mark.parametrize("model", ALONG_THE_ORDER)
def test_a_model_that_reads_along_the_order_needs_that_column(config, model, cohort):
    def folds(path):
        settings = config(path=path, slides={"models": [model]})
        settings["slides"]["cohorts"] += [{"name": "shares", "bags_of": "c"}]
        return Plan(settings).slides.folds_of(cohort).recipes

    with pytest.raises(InputError, match=f"{model} cannot do without.*`columns.position`"):
        folds(save())
    assert len(folds(save("placed.csv", z=SLICES))) == 3


def test_an_array_for_each_bag_has_an_order(config, tmp_path):
    cohort = write_cohort(tmp_path / "own", shifted(labels := np.arange(12) % 2, 1), label=labels)
    cohort |= {"path": "own/in", "labels": "own/labels.csv"}
    settings = config(**cohort, scans=True, slides={"models": ALONG_THE_ORDER})
    assert len(Plan(settings).slides.folds_of("c").recipes) == 3


@pytest.mark.parametrize("model", ALONG_THE_ORDER)
def test_nor_does_such_a_model_predict_a_table_without_it(model, tmp_path):
    bag = Bags(["s"], np.array([3]), np.eye(3, 2, dtype="f"), settings={"features": ["a", "b"]})
    write_bags(tmp_path / "bags" / slide_file("s"), bag)
    record = {"id": "s", "case_id": "s", "file": "t.csv", "columns": {}}
    slides = list_slides(
        tmp_path, [vars(Slide("s", "s", None)) | record], TWO_CLASSES, composed=True
    )
    made = {"encoder": slides["encoder"][0], "width": 2, "names": ["a", "b"], "pixels": 1.0}
    members = [Weights(ModelSpec(model), 2, {}, {}, TWO_CLASSES)]
    with pytest.raises(InputError, match="it needs positions"):
        predict_slides(members, made, slides, tmp_path / "bags", {}, torch.device("cpu"), "", True)
