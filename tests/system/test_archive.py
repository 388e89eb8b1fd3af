"""Provenance, the report, and the archive from export to redraw and verify."""

import hashlib
import json
import re
import subprocess
import zipfile

import pandas as pd
import pytest
import torch
import yaml

from bagbench.io.digests import sha256
from bagbench.runtime.records import Records
from tests.support.runs import run_in
from tests.system.conftest import ROOT, contents, planned_jobs

pytestmark = pytest.mark.system


def test_provenance_names_the_code_the_device_and_the_files(baseline):
    out = baseline / "results/small"
    made = json.loads((out / "provenance.json").read_text())
    page = (out / "index.html").read_text()
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    used = made["environments"][0]
    assert used["commit"].startswith(commit)
    assert torch.__version__.startswith(used["packages"]["torch"])
    assert commit in page
    assert used["device"] in page
    assert not made["unrecorded"]
    for file in (baseline / "lung/bags/s0.parquet", *out.glob("**/*.safetensors")):
        assert hashlib.sha256(file.read_bytes()).hexdigest() in page


def test_snakemakes_report_has_the_captions(snakemake, finished):
    snakemake(finished, "--report", "report.html", "--configfile", "settings.yaml")
    report = (finished / "report.html").read_text()
    assert "Validation bags chose each cell and epoch." in report
    assert "Ranked by validation." in report


def test_a_reader_redraws_everything_from_the_archive_alone(baseline, snakemake, tmp_path):
    archive = baseline / "results/small/archive.zip"
    names = zipfile.ZipFile(archive).namelist()
    assert "synthetic/predictions/max_pred/n40_delta2_seed0.parquet" in names
    assert not [name for name in names if re.search("bags/|fits/|safetensors", name)]
    (tmp_path / "no torch").mkdir()
    (tmp_path / "no torch/torch.py").write_text("raise ImportError")
    without_torch = {"PYTHONPATH": f"{tmp_path / 'no torch'}:{ROOT / 'src'}"}
    done = snakemake(tmp_path, "--config", f"redraw={archive}", env=without_torch)
    rules = planned_jobs(done.stdout)
    assert all(re.match("unpack|draw|tabulate|word|write", rule) for rule in rules)
    assert "Nothing to be done" in snakemake(tmp_path, "--config", f"redraw={archive}").stdout
    (tmp_path / "results/small-redrawn").rename(tmp_path / "results/small")
    now, then = (contents(folder, "figures/*", "tables/*") for folder in (tmp_path, baseline))
    assert now.keys() == then.keys()
    with_ids = ("tables/report_lung_errors.", "tables/cohort_summary.")
    assert all(name.startswith(with_ids) for name in now if now[name] != then[name])
    assert (tmp_path / "results/small/index.html").is_file()


def test_no_way_of_running_again_touches_the_key(finished, snakemake):
    out, settings = finished / "results/small", ("--configfile", "settings.yaml")
    before = contents(finished, "pseudonyms.*", "archive.zip")
    snakemake(finished, "export", "--forcerun", "write_archive", *settings)
    assert contents(finished, "pseudonyms.*", "archive.zip") == before
    snakemake(finished, "export", "--delete-all-output", *settings)
    assert not (out / "archive.zip").exists()
    assert (out / "pseudonyms.key").read_bytes() == before["pseudonyms.key"]


def test_verify_never_overwrites_its_reference(finished, snakemake):
    own = (
        "--configfile",
        "settings.yaml",
        "--config",
        "verify={archive: results/small/archive.zip}",
    )
    assert "Copy it elsewhere" in snakemake(finished, "verify", *own, check=False).stdout


def test_verify_lists_each_difference_beyond_the_tolerance(baseline, finished, snakemake):
    def verify(tolerance):
        setting = (
            f"verify={{archive: {baseline}/results/small/archive.zip, tolerance: {tolerance}}}"
        )
        arguments = ("--configfile", "settings.yaml", "--config", setting)
        return snakemake(finished, "verify", *arguments, check=False)

    done = verify(0)
    assert done.returncode == 0
    assert "Every score is within 0 of" in done.stdout

    file = finished / "results/small/slides/lung/scores.csv"
    scores = pd.read_csv(file)
    scores.assign(ece=scores["ece"] + 0.05, auroc=scores["auroc"] - 0.005).to_csv(file, index=False)
    records, job = Records(finished / "results/small"), "summarise_slides/lung"
    record = records.of_job(job)  # as if its job had come to these numbers
    record["outputs"]["slides/lung/scores.csv"] = sha256(file)
    records.write(job, record)
    assert verify(0.01).returncode != 0
    (found,) = pd.read_csv(finished / "results/small/verification.csv").itertuples()
    assert (found.row, found.column) == ("model=clam, fold=0, seed=0", "ece")
    assert found.difference == pytest.approx(0.05)


def test_verify_checks_one_point_from_nothing(baseline, snakemake, tmp_path):
    settings = yaml.safe_load((baseline / "settings.yaml").read_text())
    point = {"models": ["max_pred"], "size_sweep": {"n": [40]}, "delta_sweep": {"delta": []}}
    config = {
        "fit": settings["fit"],
        "synthetic": settings["synthetic"] | point | {"handcrafted": {"r": []}},
        "verify": {"archive": str(baseline / "results/small/archive.zip"), "tolerance": 0},
    }
    run_in(tmp_path, config, "verification.csv")
    said = snakemake(tmp_path, "verify", config=config).stdout
    assert "synthetic/scores.csv: 2 of" in said
    assert "slides/lung/scores.csv: 0 of" in said
    assert "The largest difference is 0. " in said
