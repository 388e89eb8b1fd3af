"""A grid over options gives what separate fits of each would, and keeps the chosen options."""

import numpy as np
import pandas as pd
import pytest

import bagbench
from bagbench.config.registry import ModelSpec
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.studies.own_cohort.predictions import plan_predictions
from tests.config.test_variants import COHORTS, MINE
from tests.support.new_cohorts import shifted, write_cohort

TRAIN, VAL = (bagbench.generate(bagbench.ShiftedMean(m=4), 60, 4.0, seed) for seed in (0, 1))


@pytest.fixture(autouse=True)
def with_own_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "varied.py").write_text(MINE)


@pytest.mark.parametrize(
    ("model", "option", "values"),
    [("varied:Net", "pooling", ["mean", "max"]), ("varied:Fixed", "step", [[1], 2, "first", None])],
)
def test_validation_chooses_as_among_separate_fits(model, option, values):
    grid, how = {"lr": [0.1, 0.01], "penalty": [0]}, {"epochs": 10}
    alone = [bagbench.fit(model, TRAIN, VAL, grid=grid, options={option: v}, **how) for v in values]
    best = np.argmax([bagbench.auroc(VAL.labels, bagbench.predict(own, VAL)) for own in alone])
    assert best > 0
    chosen = bagbench.fit(model, TRAIN, VAL, grid=grid | {option: values}, **how)
    chosen.write("history.parquet", "all.safetensors")
    assert pd.read_parquet("history.parquet")[f"option_{option}"].nunique() == len(values)
    chosen.save("chosen.safetensors")
    loaded = bagbench.load_model("chosen.safetensors", model=model)
    assert loaded.weights.spec == ModelSpec(model, {option: values[best]})
    assert np.array_equal(bagbench.predict(loaded, VAL), bagbench.predict(alone[best], VAL))


@pytest.mark.parametrize("model", ["clam", "clam_t"])
def test_the_slide_protocol_returns_the_best_cell_with_its_own_options(model, tmp_path):
    labels = np.arange(20) % 2
    folder = tmp_path / "cohort"
    write_cohort(folder, shifted(labels, 3).astype(np.float32), label=labels)
    train, val, _ = bagbench.read_cohort(folder / "in", folder / "labels.csv").split(folds=2)
    small, values = {"embedding": 4, "hidden": 2}, [100, 0.01, 1]

    def fit(temperatures):
        grid = {"lr": [0.05], "temperature": temperatures}
        return bagbench.fit_slides(model, train, val, grid=grid, options=small, epochs=2)

    alone = [fit([value]) for value in values]
    best = np.argmin([own.history["val_loss"].min() for own in alone])
    assert best > 0
    chosen = fit(values)
    assert chosen.weights.spec.options["temperature"] == values[best]
    pd.testing.assert_frame_equal(chosen.predict(val), alone[best].predict(val))


def test_an_earlier_runs_variants_are_used_unlisted_only_if_they_run_no_users_code(tmp_path):
    for name, model, options in (("l2", "logistic", {}), ("own", "varied:Fixed", {"step": 1})):
        fitted = bagbench.fit(model, TRAIN, VAL, options=options)
        fitted.save(tmp_path / f"models/{name}/fold0_seed0.safetensors")

    def planned(**more):
        slides = {"cohorts": COHORTS, "predict": {"folder": "models"}, **more}
        return plan_predictions(check_config({"slides": slides}).slides, [], ["c"])

    assert [(name, name.model) for name in planned().stored] == [("l2", "logistic")]
    assert "also has own" in planned().warnings[0]
    assert list(planned(models=[{"name": "own", "model": "varied:Fixed"}]).stored) == ["own"]
    with pytest.raises(InputError, match="'l2' is a variant of logistic"):
        planned(models=[{"name": "l2", "model": "clam"}])
