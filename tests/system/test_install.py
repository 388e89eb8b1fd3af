"""bagbench installed outside the checkout. The dependencies are borrowed from this environment."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.system.conftest import contents, copy_checkout, make_study

pytestmark = pytest.mark.system

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def call(*command, cwd):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=CLEAN, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-5000:]
    return done.stdout


def install(tmp_path, origin):
    """A new environment's `bin` folder, and the commit that it was installed from."""
    source = copy_checkout(tmp_path / "source")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        call(*git, *step, cwd=source)
    commit = call(*git, "rev-parse", "HEAD", cwd=source).strip()
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env", cwd=tmp_path)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    pip = [tmp_path / "env/bin/python", "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if origin == "wheel":
        call(*pip, "wheel", *offline, source, cwd=tmp_path)
    wanted = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{source.as_uri()}"
    call(*pip, "install", "--ignore-installed", *offline, wanted, cwd=tmp_path)
    source.rename(tmp_path / "gone")
    return tmp_path / "env/bin", commit


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "settings.yaml").write_text(yaml.safe_dump(make_study(folder)))
    return folder


def test_the_command_from_a_git_url_runs_both_studies(baseline, work, tmp_path):
    programs, commit = install(tmp_path, "git")
    call(programs / "bagbench", "--cores", 2, "--configfile", "settings.yaml", cwd=work)
    assert contents(work, "tables/*") == contents(baseline, "tables/*")
    made = json.loads((work / "results/small/provenance.json").read_text())
    assert {used["commit"] for used in made["environments"]} == {commit}

    (elsewhere := tmp_path / "elsewhere").mkdir()
    shutil.copy(work / "results/small/slides/lung/model.zip", elsewhere)
    shutil.move(work / "results/small/slides/lung/bags", elsewhere)
    call(programs / "bagbench", "apply", "model.zip", "bags", "--out", "out", cwd=elsewhere)
    assert len((elsewhere / "out/predictions.csv").read_text().splitlines()) == 1 + 6
    assert (elsewhere / "out/heatmaps/s0.png").exists()


def test_the_wheel_has_the_demo_and_presets_and_works_as_a_module(baseline, work, tmp_path):
    programs, _ = install(tmp_path, "wheel")
    home = call(programs / "python", "-c", "import bagbench; print(bagbench.snakefile())", cwd=work)
    assert Path(home).is_relative_to(tmp_path / "env")
    assert os.access(Path(home).with_name("bin") / "sacct", os.X_OK)
    assert "results/demo/index.html" in call(programs / "bagbench", "-n", cwd=work)
    preset = ("results/paper/config.yaml", "--configfile", "presets/paper.yaml", "--cores", 1)
    call(programs / "bagbench", *preset, cwd=work)
    assert "10000" in (work / "results/paper/config.yaml").read_text()
    assert (Path(home).parent / "results/leaderboard.zip").exists()

    (work / "Snakefile").write_text(
        'import bagbench\n\nconfigfile: "settings.yaml"\n\n'
        "module mil:\n    snakefile: bagbench.snakefile()\n    config: config\n\n"
        "use rule * from mil as mil_*\n"
    )
    call(programs / "python", "-m", "snakemake", "mil_all", "--dry-run", cwd=work)
    scores = ("synthetic/scores.csv", "slides/lung/slides.csv")
    targets = [f"results/small/{file}" for file in scores]
    call(programs / "python", "-m", "snakemake", *targets, "--cores", 2, cwd=work)
    assert contents(work, *scores) == contents(baseline, *scores)
