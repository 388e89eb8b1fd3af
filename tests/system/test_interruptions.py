"""Runs that are killed, or that fill their disk."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
import yaml

from tests.support.runs import COLD
from tests.system.conftest import ROOT, contents, make_study, tables

pytestmark = pytest.mark.system

COMMAND = [sys.executable, "-m", "snakemake", "-s", str(ROOT / "Snakefile"), "--cores", "2"]
COMMAND += ["--configfile", "settings.yaml"]
STORED = ("**/bags/**/[!.]*.parquet", "**/fits/**/history.parquet", "**/[!.]*.safetensors")


def stop_after(folder, jobs, delay, how):
    """Start the run, and signal it and its jobs `delay` seconds after it has started so many."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    with subprocess.Popen(
        [*COMMAND, "--verbose"], cwd=folder, start_new_session=True, env=COLD, **pipes
    ) as run:
        lines = []
        while sum("jobid: " in line and "Finished" not in line for line in lines) < jobs:
            lines.append(run.stdout.readline())
            assert lines[-1], "".join(lines)  # the run ended before it could be stopped
        time.sleep(delay)
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)
        run.communicate(timeout=300)  # the pipe closes once every job has ended too


def test_a_run_stopped_ten_times_equals_one_never_stopped(baseline, snakemake, tmp_path):
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(make_study(tmp_path)))
    moments = random.Random(0)
    for stop in range(10):
        how = [signal.SIGKILL, signal.SIGINT, signal.SIGTERM][stop % 3]
        stop_after(tmp_path, moments.randint(3, 5), moments.uniform(0, 2), how)
        if how == signal.SIGKILL:
            subprocess.run([*COMMAND, "--unlock"], cwd=tmp_path, check=True, capture_output=True)
    snakemake(tmp_path, "--configfile", "settings.yaml")
    assert tables(tmp_path) == tables(baseline)
    assert contents(tmp_path, *STORED) == contents(baseline, *STORED)
    assert not list(tmp_path.glob("results/**/.partial-*"))


@pytest.mark.parametrize(("study", "fit"), [("synthetic", "smap_pred"), ("slides/lung", "clam")])
def test_a_killed_fit_resumes_from_its_checkpoint(baseline, finished, snakemake, study, fit):
    pattern = f"{study}/fits/{fit}/*/*/weights.safetensors"
    (weights,) = finished.glob(f"results/small/{pattern}")
    weights.unlink()
    target = str(weights.relative_to(finished))
    command = [*COMMAND, "--config", "fit={checkpoint_seconds: 0}", "--", target]
    with subprocess.Popen(command, cwd=finished, start_new_session=True, env=COLD) as run:
        while not list(finished.glob("results/small/checkpoints/**/[!.]*.pt")):
            assert run.poll() is None
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGKILL)
    snakemake(finished, "--unlock", "--configfile", "settings.yaml")
    assert "Resumed from" in snakemake(finished, target, "--configfile", "settings.yaml").stdout
    assert contents(finished, pattern) == contents(baseline, pattern)
    assert not list(finished.glob("results/small/checkpoints/**/*.pt"))


def test_a_full_disk_gives_one_clear_error_and_no_damaged_output(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("cannot mount a small disk here")
    (tmp_path / "settings.yaml").write_text("synthetic: {}")
    (tmp_path / "results").mkdir()
    script = 'mount -t tmpfs -o size=4m tmpfs results; "$@"; echo "exit $?"; find results -type f'
    targets = [
        f"results/run/synthetic/bags/n{n}_delta2_seed0/train.parquet" for n in (100, 158, 251)
    ]
    command = [*unshare, "sh", "-c", script, "sh", *COMMAND, "--", *targets]
    done = subprocess.run(command, cwd=tmp_path, env=COLD, capture_output=True, text=True)
    assert done.stderr.count("the disk is full. Free some space") == 1, done.stderr
    assert "Traceback" not in done.stderr
    status, *files = done.stdout.splitlines()
    assert status == "exit 1"
    assert all(file.endswith((".log", ".json", ".lock")) for file in files)
