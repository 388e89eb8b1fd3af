"""The shipped Slurm profile, on the private Slurm that `with-slurm` starts."""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.system.conftest import ROOT, make_study, tables

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(
        not os.environ.get("BAGBENCH_TEST_SLURM"), reason="run it under tests/system/with-slurm"
    ),
]

OPTIONS = ["--profile", ROOT / "profiles/slurm", "--latency-wait", 5]
OPTIONS += ["--slurm-init-seconds-before-status-checks", 2]


def slurm_jobs():
    listing = subprocess.check_output(["scontrol", "--oneliner", "show", "job"], text=True)
    return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in listing.splitlines() if "=" in line]


def megabytes(job):
    amount = job["MinMemoryNode"]
    return float(amount[:-1]) * {"M": 1, "G": 1024}[amount[-1]]


def test_both_studies_run_on_slurm(baseline, snakemake, tmp_path):
    """Nothing can compute on a stand-in GPU, so each fit holds one and is told to use the CPU."""
    config = make_study(tmp_path)
    config["fit"]["device"] = "cpu"
    options = [*OPTIONS, "--set-resources", "fit_synthetic:gpu=1", "fit_slides:gpu=1"]
    earlier, cancelled = {job["JobId"] for job in slurm_jobs()}, None
    with ThreadPoolExecutor() as pool:
        run = pool.submit(snakemake, tmp_path, *options, config=config)
        while not run.done() and not cancelled:
            running = [job for job in slurm_jobs() if job["JobState"] == "RUNNING"]
            if cancelled := next((j for j in running if "rule_fit_synth" in j["Comment"]), None):
                subprocess.run(["scancel", cancelled["JobId"]], check=True)
            time.sleep(0.5)
        run.result()

    jobs = [job for job in slurm_jobs() if job["JobId"] not in earlier]
    on_gpu = [job for job in jobs if any("gpu" in job[key] for key in job if "Tres" in key)]
    fits = [job for job in jobs if job["Comment"].startswith("rule_fit_")]
    assert on_gpu == fits
    assert all(re.search(r"gpu[:=]1\b", job["TresPerJob"]) for job in fits)
    completed = [job["Comment"] for job in fits if job["JobState"] == "COMPLETED"]
    assert len(set(completed)) == len(completed) == 4  # two cells of Max, and smAP's and CLAM's

    assert not [job for job in jobs if "rule_import_" in job["Comment"]]

    first, second = (job for job in fits if job["Comment"] == cancelled["Comment"])
    assert (first["JobState"], second["JobState"]) == ("CANCELLED", "COMPLETED")
    assert megabytes(second) == pytest.approx(2 * megabytes(first), rel=0.01)
    assert second["TimeLimit"] > first["TimeLimit"]
    assert tables(tmp_path) == tables(baseline)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_fit_that_cannot_use_its_gpu_fails_and_says_why(finished, snakemake):
    weights = next(finished.glob("results/small/synthetic/**/weights.safetensors"))
    weights.unlink()
    arguments = [weights.relative_to(finished), *OPTIONS, "--retries", 0]
    assert snakemake(finished, *arguments, "--configfile", "settings.yaml", check=False).returncode
    logs = "".join(log.read_text() for log in finished.glob("results/small/logs/**/*.log"))
    assert "Error: Slurm gave this job a GPU, but torch finds no GPU that it can use" in logs
    assert not weights.exists()
