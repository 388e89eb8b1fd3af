"""The tutorial's own model, through a tiny real run of the gap benchmark."""

import re
from pathlib import Path

import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

PAGE = Path(__file__).parents[2] / "docs/tutorials/own-model.md"
OWN = "my_model:LogSumExp"


def block(language, marker):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    (found,) = [text for text in blocks if marker in text]
    return found


@pytest.fixture(scope="module")
def run(snakemake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own model")
    (folder / "my_model.py").write_text(block("python", "# my_model.py"), encoding="utf-8")
    config = yaml.safe_load(block("yaml", OWN))
    data = {"m": 4, "layout": "grid", "r": 2, "s_low": 3, "s_high": 5}
    config["gap"] |= {
        "generators": [{"name": "small", "delta": -2, "data": data}],
        "n": [80],
        "n_test": 200,
        "steps": 1000,  # fewer make a smoke run, which no figure shows
        "grid": {"lr": [0.1], "penalty": [0.01]},
        "bootstrap": {"draws": 50},
    }
    snakemake(folder, config=config)
    return folder, config


def test_the_model_reaches_the_leaderboard_and_the_page(run):
    out = run[0] / "results/run"
    board = pd.read_csv(out / "tables/gap_leaderboard.csv").set_index("model")
    answers = pd.read_parquet(
        out / "gap/small/predictions/my_model%3ALogSumExp/n80_delta-2_seed0.parquet"
    )
    ours = roc_auc_score(answers["label"], answers["logit"])
    assert ours > 0.8
    assert board.loc[OWN, "gap"] == pytest.approx(board.loc["bayes", "test_auroc"] - ours)
    assert board.loc[OWN, "low"] < board.loc[OWN, "gap"] < board.loc[OWN, "high"]
    assert 0.8 < board.loc[OWN, "instance_auroc"] < board.loc["bayes", "instance_auroc"]
    assert board.loc["scan", "bags_needed"] == 80
    for figure in ("curves", "localisation", "examples"):
        assert OWN in set(pd.read_csv(out / f"figures/gap_{figure}.csv")["model"])
    assert OWN in (out / "index.html").read_text(encoding="utf-8")


def test_an_edit_to_the_model_reruns_its_fits_alone(run, snakemake):
    folder, config = run
    source = folder / "my_model.py"
    source.write_text(source.read_text().replace("logsumexp", "amax"))
    plan = snakemake(folder, "-n", config=config).stdout
    assert set(re.findall(r"wildcards: .*model=([^,\s]+)", plan)) == {"my_model%3ALogSumExp"}
    assert "rule fit_synthetic" in plan
    assert "rule generate_bags" not in plan
