"""What runs again after each kind of change."""

import re
import shutil

import pytest
import yaml

from tests.system.conftest import copy_checkout, planned_jobs

pytestmark = pytest.mark.system

PAGE = {"write_provenance", "write_index"}


@pytest.fixture
def plan(snakemake, finished):
    """Plan a run of the finished folder. Returns the jobs by rule, and the fits by their folder."""

    def dry_run(*targets, change=None, home=None):
        config = yaml.safe_load((finished / "settings.yaml").read_text())
        if change:
            config["synthetic"] |= change
        code = {"home": home, "env": {"PYTHONPATH": str(home / "src")}} if home else {}
        output = snakemake(finished, *targets, "-n", config=config, **code).stdout
        fits = re.findall(r"(?m)^ +output: \S*/fits/(\S+)/history\.parquet", output)
        return planned_jobs(output), set(fits)

    return dry_run


def edited(tmp_path, file, addition):
    home = copy_checkout(tmp_path / "checkout")
    with (home / "src/bagbench" / file).open("a") as source:
        source.write(addition)
    return home


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_folder_copied_elsewhere_reruns_nothing(plan):
    assert plan() == ({}, set())


def test_an_unused_function_or_a_reworded_error_reruns_nothing(plan, tmp_path):
    home = edited(tmp_path, "metrics.py", "def unused() -> None: ...\n")
    replace(home / "src/bagbench/bags/store.py", "no labels", "not a label")
    replace(home / "src/bagbench/report/style.py", "# inches", "# in inches")
    assert plan(home=home) == ({}, set())


def test_a_deleted_figure_is_rebuilt_alone(snakemake, finished):
    figure = finished / "results/small/figures/synthetic_fig1.png"
    before = figure.read_bytes()
    figure.unlink()
    for heavy in ("bags", "fits"):  # months later, these may be long gone
        shutil.rmtree(finished / "results/small/synthetic" / heavy)
    done = snakemake(finished, figure.relative_to(finished), "--configfile", "settings.yaml")
    assert planned_jobs(done.stdout) == {"draw_figure": 1}
    assert figure.read_bytes() == before


def test_an_edit_to_a_plot_only_draws(plan, tmp_path):
    jobs, _ = plan(home=edited(tmp_path, "studies/shifted_mean/figures.py", "EDITED = True\n"))
    assert set(jobs) == {"draw_figure", *PAGE}


def test_a_models_new_version_refits_that_one(plan, tmp_path):
    home = copy_checkout(tmp_path / "checkout")
    replace(
        home / "src/bagbench/config/registry.py",
        "SmoothOptions, _PRED,",
        "SmoothOptions, _PRED, version=9,",
    )
    jobs, fits = plan(home=home)
    assert fits == {"smap_pred/n40_delta2_seed0/lr0.1_penalty0.01"}
    assert (jobs["select_synthetic"], jobs["score_synthetic"]) == (1, 1)
    assert not any("slides" in rule or "generate" in rule for rule in jobs)


def test_a_setting_is_applied_without_snakemakes_own_folder(plan, finished):
    shutil.rmtree(finished / ".snakemake")
    assert plan() == ({}, set())
    assert len(plan(change={"momentum": 0.5})[1]) == 3


@pytest.mark.parametrize(
    ("change", "part", "count"),
    [
        ({"size_sweep": {"n": [40, 60]}}, "/n60_", 3),
        ({"seeds": [0, 1]}, "_seed1/", 3),
        ({"models": ["mean_pred", "max_pred", "smap_pred"]}, "mean_pred/", 1),
        ({"grid": {"lr": [0.1], "penalty": [0.1, 0.01]}}, "_penalty0.1", 3),
    ],
)
def test_an_addition_keeps_the_fits_that_exist(plan, change, part, count):
    jobs, fits = plan(change=change)
    assert len(fits) == count
    assert all(part in fit for fit in fits)
    assert jobs["score_synthetic"] == 1


def test_a_removed_grid_value_is_no_longer_chosen_from(plan):
    jobs, fits = plan(change={"overrides": []})
    assert (fits, jobs["select_synthetic"]) == (set(), 1)


@pytest.mark.parametrize("change", [{"data": {"m": 8, "sigma": 2}}, {"momentum": 0.5}])
def test_a_new_setting_leaves_no_stale_fit(plan, change):
    jobs, fits = plan(change=change)
    assert (len(fits), jobs["fit_synthetic"]) == (3, 3)


def test_a_corrected_label_refits_and_keeps_the_bags(plan, finished):
    labels = finished / "lung/labels.csv"
    swapped = labels.read_text().replace("s0,LUAD", "s0,LUSC").replace("s1,LUSC", "s1,LUAD")
    labels.write_text(swapped)
    jobs, fits = plan()
    assert {"list_slides", "split_cohort", "fit_slides", "score_slides"} <= set(jobs)
    assert not any("import" in rule or "synthetic" in rule for rule in jobs)
    assert all(fit.startswith("clam/") for fit in fits)
