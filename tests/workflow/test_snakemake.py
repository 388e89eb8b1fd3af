"""Snakemake's own options do what its manual says."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import yaml

from bagbench.io.errors import InputError
from tests.support.finished_run import FIT, OUT, TARGETS
from tests.support.runs import ROOT, JobFailedError, by_rule, due, output_of, run


def edges(dot):
    """Between the first lines of the nodes' labels."""
    names = dict(re.findall(r'(\d+)\[label = "(\w+)', dot))
    return [(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", dot)]


def test_the_demos_rule_graph_has_both_studies_from_end_to_end(snakemake, tmp_path):
    graph = edges(snakemake(tmp_path, "--rulegraph", "dot").stdout)
    for chain in (
        "generate_bags fit_synthetic select_synthetic score_synthetic draw_figure write_index",
        "generate_slides_demo encode_slide list_training_slides split_cohort fit_slides "
        "select_slides score_slides summarise_slides answer_cohort write_text write_index",
    ):
        assert set(zip(chain.split(), chain.split()[1:], strict=False)) <= set(graph)


def test_the_dag_has_every_job_of_a_finished_run(finished):
    graph = edges(output_of(finished, TARGETS, "--dag", "dot"))
    assert graph.count(("fetch_weights", "encode_slide")) == 8
    assert graph.count(("encode_slide", "list_training_slides")) == 8
    assert ("import_bag", "list_slides") in graph


def test_the_summary_lists_every_file_and_what_is_pending(finished):
    finished["synthetic"]["momentum"] = 0.5
    rows = [line.split("\t") for line in output_of(finished, TARGETS, "--summary").splitlines()]
    plans = {row[0].removeprefix(f"{OUT}/"): row[-2:] for row in rows if len(row) == 6}
    assert plans["slides/imported/bags/a.parquet"] == ["ok", "no update"]
    assert plans[f"{FIT}/weights.safetensors"] == ["updated input files", "update pending"]


def test_a_dry_run_names_the_reason(finished):
    finished["synthetic"]["momentum"] = 0.5
    reasons = re.findall(r"reason: (.*)", output_of(finished, TARGETS, "--dry-run"))
    assert reasons[0].startswith(f"Updated input files: {OUT}/settings/fit_synthetic/synthetic/max")
    assert reasons[1].startswith(f"Input files updated by another job: {OUT}/{FIT}")
    assert "its settings" in Path(reasons[0].partition(": ")[2]).read_text()


def test_several_files_of_a_new_study_can_be_asked_for_by_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [f"synthetic/bags/n{n}_delta2_seed0/train.parquet" for n in (100, 158)]
    assert len(due({"synthetic": {}}, files)) == 2


def test_until_stops_at_a_rule_and_the_next_run_goes_on(finished):
    finished["synthetic"]["data"]["sigma"] = 2
    done = run(finished, TARGETS, "--until", "fit_synthetic")
    assert by_rule(done).keys() == {"generate_bags", "fit_synthetic"}
    rest = {"generate_test_bags", "predict_bayes", "select_synthetic", "score_synthetic"}
    assert by_rule(due(finished, TARGETS)).keys() == rest


def test_forcerun_takes_all_that_follows_with_it(finished):
    done = run(finished, TARGETS, "--forcerun", "select_slides")
    assert by_rule(done).keys() == {"select_slides", "score_slides", "summarise_slides"}
    assert by_rule(due(finished, TARGETS, "--forcerun", "encode_slide"))["encode_slide"] == 8
    assert not due(finished, TARGETS)


def test_touch_marks_files_as_up_to_date_until_the_next_change(finished):
    before = (OUT / FIT / "weights.safetensors").read_bytes()
    finished["synthetic"]["momentum"] = 0.5
    run(finished, TARGETS, "--touch")
    assert not due(finished, TARGETS)
    assert (OUT / FIT / "weights.safetensors").read_bytes() == before
    finished["synthetic"]["momentum"] = 0.6
    assert "fit_synthetic" in by_rule(due(finished, TARGETS))


def test_delete_all_output_leaves_no_result_and_all_inputs(finished):
    inputs = sorted(Path("scans").iterdir())
    run(finished, TARGETS, "--delete-all-output")
    left = {file.relative_to(OUT).parts[0] for file in OUT.rglob("[!.]*") if file.is_file()}
    assert left == {"logs", "benchmarks", "records", "settings"}
    assert sorted(Path("scans").iterdir()) == inputs
    assert by_rule(due(finished, TARGETS))["encode_slide"] == 8


WAITING = """
import pathlib, time
from torch import nn
from bagbench import Output

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.score = nn.Linear(width, 1)
        pathlib.Path("waiting").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.05)

    def forward(self, batch):
        return Output(batch.pad(self.score(batch.features).squeeze(1), 0).sum(1))
"""


def test_a_second_run_is_refused_and_changes_nothing_of_the_first(finished):
    Path("slow.py").write_text(WAITING)
    finished["synthetic"]["models"] = ["slow:Net"]
    Path("first.yaml").write_text(yaml.safe_dump(finished))
    command = [sys.executable, "-m", "snakemake", OUT / TARGETS[-1], "-s", ROOT / "Snakefile"]
    with subprocess.Popen([*command, "--cores", "1", "--configfile", "first.yaml"]) as first:
        try:
            while not Path("waiting").exists():
                assert first.poll() is None
                time.sleep(0.05)
            assert due(finished, TARGETS[-1:])
            with pytest.raises(JobFailedError, match="cannot be locked"):
                run(finished, TARGETS[-1:])
            other = finished | {"synthetic": finished["synthetic"] | {"momentum": 0.5}}
            for how in (due, run):
                with pytest.raises(InputError, match="another run is using results/pinned"):
                    how(other, TARGETS[-1:])
        finally:
            Path("go").touch()
    assert first.returncode == 0
    assert not due(finished, TARGETS[-1:])


FLAKY = """
import pathlib, sys
from slow import Net as Slow

class Net(Slow):
    def __init__(self, width):
        if not pathlib.Path("go").exists():
            pathlib.Path("go").touch()
            sys.exit("not yet")
        super().__init__(width)
"""


def test_a_job_that_succeeds_on_a_retry_is_no_failure(finished):
    Path("slow.py").write_text(WAITING)
    Path("flaky.py").write_text(FLAKY)
    finished["synthetic"]["models"] = ["flaky:Net"]
    said = output_of(finished, TARGETS[-1:], "--retries", "1")
    assert "it called sys.exit('not yet')" in said
    assert "of the jobs failed" not in said


def test_the_how_to_adds_a_rule_that_reads_the_scores(finished):
    page = (ROOT / "docs/how-to/add-a-rule.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", page):
        Path(name).write_text(text.replace("/demo/", "/nodes/").replace("mine.yaml", "c.yaml"))
    Path("c.yaml").write_text(yaml.safe_dump(finished))
    shutil.rmtree(OUT / "slides/nodes/predictions")
    (OUT / "slides/nodes/scores.csv").unlink()
    shutil.rmtree(OUT / "slides/nodes/measures/logistic")
    script = re.search(r"(?s)```sh\n(.*?)```", page)[1]
    path = f"PATH={Path(sys.executable).parent}:$PATH\n"
    subprocess.run(["sh", "-ec", path + script], check=True)
    scores = pd.read_csv(OUT / "slides/nodes/scores.csv")
    assert pd.read_csv(OUT / "worst_folds.csv")["auroc"].tolist() == scores["auroc"].tolist()
