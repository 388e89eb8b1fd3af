"""What either release stored of both papers' studies still opens, predicts and redraws."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import bagbench
from bagbench.cohorts.truth import read_tumour
from bagbench.io.formats import read_frame
from bagbench.scoring.inference import infer_slides
from bagbench.scoring.maps import read_maps
from bagbench.training.fold_bags import SlideBags
from bagbench.training.weights import read_weights, write_weights
from bagbench.wsi.encoder import Encoder
from bagbench.wsi.thumbnail import read_thumbnail
from tests.migrations.released.make import CONFIG, SYNTHETIC
from tests.support.runs import run_in

SLIDE_MODELS = [*CONFIG["slides"]["models"], "bayes_mil_vis.concrete", "bayes_mil_vis.ensemble"]


def test_every_stored_file_opens_whole(stored):
    kinds = set()
    for file in stored.rglob("*.parquet"):
        kinds.add(kind := json.loads(pq.read_metadata(file).metadata[b"bagbench"])["format"])
        rows = bagbench.read_bags(file).features if kind == "bags" else read_frame(file, kind)[0]
        assert len(rows) == pq.read_metadata(file).num_rows
    assert kinds >= {"bags", "history", "fold", "predictions", "patch predictions", "examples"}
    for file in stored.glob("*/**/*.safetensors"):
        weights = read_weights(file)
        assert all(weights.model(cell) is not None for cell in weights.states)
    nodes = stored / "slides/nodes"
    assert read_thumbnail(nodes / "thumbnails/tumor_001.jpg").origin == (0, 0)
    assert read_tumour(nodes, "tumor_001").bounds == (34, 34, 126, 126)
    encoder = Encoder(stored / "encoder.safetensors", torch.device("cpu"))
    assert (
        encoder.identity == bagbench.read_bags(nodes / "bags/tumor_001.parquet").settings["encoder"]
    )


@pytest.mark.parametrize("model", SYNTHETIC)
def test_synthetic_weights_predict_the_same_logits(stored, model):
    test = stored / "synthetic/bags/test/delta2.parquet"
    trained = bagbench.load_model(stored / f"synthetic/chosen/{model}/n40_delta2_seed0.safetensors")
    then = pd.read_parquet(stored / f"synthetic/predictions/{model}/n40_delta2_seed0.parquet")
    now = bagbench.predict(trained, bagbench.read_bags(test))
    np.testing.assert_allclose(now, then["logit"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", SLIDE_MODELS)
def test_slide_weights_predict_the_same_logits_and_maps_also_when_saved_again(
    stored, model, tmp_path
):
    nodes, run = stored / "slides/nodes", f"{model}/fold0_seed0"
    write_weights(tmp_path / "again", read_weights(nodes / f"models/{run}.safetensors"))
    then = pd.read_parquet(nodes / f"predictions/{run}.slides.parquet")
    logits, maps = infer_slides(
        [read_weights(tmp_path / "again")], SlideBags(then, nodes / "bags"), torch.device("cpu")
    )
    np.testing.assert_allclose(logits[:, 0], then["logit"], atol=1e-4, rtol=1e-4)
    for slide, old in read_maps(nodes / f"predictions/{run}.patches.parquet").items():
        for name, values in maps[slide].values.items():
            np.testing.assert_allclose(values, old.values[name], atol=1e-4, rtol=1e-4)


@pytest.mark.system
def test_the_archive_redraws_with_the_same_numbers(stored, tmp_path):
    run_in(tmp_path, {"redraw": str(stored / "archive.zip")}, "index.html")
    redrawn = tmp_path / "results/pinned-redrawn"
    assert (redrawn / "index.html").is_file()
    for file in [*stored.glob("tables/*.csv"), *stored.glob("figures/*.csv")]:
        then, now = pd.read_csv(file), pd.read_csv(redrawn / file.relative_to(stored))
        if file.parent.name == "figures" and ("budget" in then or file.stem == "synthetic_figC1"):
            # Figures now leave out smoke runs, which all of this run's fits by SGD are.
            then = then[then["model"].isin(["bayes", "scan"])].reset_index(drop=True)
            if then.empty:
                assert now.empty
                continue
            now = now.astype(then.dtypes.to_dict())
        if file.stem == "slides_nodes_fig2":  # now all models are scaled as the baselines were
            scaled = [column for column in then if not column.startswith("bayes_mil")]
            then = then[scaled]
        if file.stem == "slides_nodes_claims":  # the claim about the full CRF is new
            now = now[~now["claim"].str.startswith("The full CRF")]
        if file.stem == "synthetic_claims":  # as are the two about longer blocks
            now = now[~now["claim"].str.contains("R > 3")].reset_index(drop=True)
        if "mean_rank" in then:  # the standings are now by wins, from the scores below
            assert sorted(now["model"]) == sorted(then["model"])
            continue
        if "scaled_rank" in then:  # absent models have no row, and the intervals are made anew
            then = then.dropna(subset="score")[["set", "model", "score", "rank", "shortfall"]]
            then, now = (t.sort_values(["set", "model"], ignore_index=True) for t in (then, now))
        pd.testing.assert_frame_equal(now[list(then)], then, obj=file.name, atol=1e-4)
