"""Entering a leaderboard: what is trained, what is refused, and how archives add up."""

import contextlib
import json
import shutil
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.metrics import roc_auc_score

from bagbench.bags.store import labels_of
from bagbench.config.process import Process
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.plan.faults import all_faults
from bagbench.plan.leaderboard import Field
from bagbench.plan.run import Plan
from bagbench.runtime import archive
from bagbench.runtime.leaderboard import Rivals
from bagbench.studies.leaderboard.fingerprints import differences, of_means
from bagbench.synthetic.generator import shared_test_bags
from tests.support.leaderboards import planted_logits, rank
from tests.support.planted_tasks import write_study
from tests.support.runs import ROOT

ONE, TWO = "one, N = 20", "two, N = 20"
ZIP = "results/first/leaderboard.zip"


def config(name, *models, board=None, generators=("one", "two"), **more):
    gap = {"models": list(models), "n": [20], "n_test": 60, "seeds": [0, 1]}
    gap["generators"] = [{"name": name, "data": {"m": 4}} for name in generators]
    gap |= {"bootstrap": {"draws": 50}, **more}
    return {"name": name, "gap": gap, "leaderboard": {"rivals": ZIP} if board is None else board}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("rivals")):
        return folder, rank(config("first", "scan", "max_pred", board={}))


@pytest.fixture(autouse=True)
def first(made, tmp_path, monkeypatch):
    shutil.copytree(made[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return made[1]


def auroc(model, seeds):
    labels = labels_of(shared_test_bags(Process(m=4), 60, 2.0))
    return np.mean([roc_auc_score(labels, planted_logits(labels, model, seed)) for seed in seeds])


def contents(name):
    sets = Rivals(f"results/{name}/leaderboard.zip").sets
    return {name: sorted(about["models"].keys() - {"bayes"}) for name, about in sets.items()}


def test_an_entrant_gets_what_one_run_of_all_models_would_give():
    entered = rank(config("e", "abmil_conv_pred"))
    assert entered == rank(config("all", "scan", "max_pred", "abmil_conv_pred", board={}))
    ours = entered[ONE]["models"]["abmil_conv_pred"]
    lead, low, high = ours["behind"]["scan"]
    assert lead == pytest.approx(auroc("scan", [0, 1]) - auroc("abmil_conv_pred", [0, 1]))
    assert low < lead < high < 0
    assert ours["budget"] == "32 cells of 1,000 epochs"


def test_two_models_are_compared_on_the_seeds_that_both_have():
    models = rank(config("e", "logistic", seeds=[1, 5]))[ONE]["models"]
    lead = models["logistic"]["behind"]["scan"][0]
    assert lead == pytest.approx(auroc("scan", [1]) - auroc("logistic", [1]))
    assert models["scan"]["score"] == pytest.approx(auroc("scan", [0, 1]))
    lead = models["bayes"]["behind"]["scan"][0]
    assert lead == pytest.approx(auroc("scan", [0, 1]) - auroc("bayes", [0]))
    with pytest.raises(InputError, match=r"'scan' has the seeds \[0, 1\]"):
        rank(config("e", "logistic", seeds=[5]))


def test_archives_add_up_and_a_model_trained_again_replaces_its_entry(first):
    board = {"rivals": ZIP, "models": ["scan", "logistic"]}
    part = config("e", "scan", "logistic", board=board, generators=["two", "three"], seeds=[1])
    shown = rank(part)
    assert list(shown) == [TWO, "three, N = 20"]
    assert contents("e") == {
        ONE: ["max_pred", "scan"],
        TWO: ["logistic", "max_pred", "scan"],
        "three, N = 20": ["logistic", "scan"],
    }
    rivals = Rivals("results/e/leaderboard.zip")
    assert rivals.sets[ONE] == first[ONE]
    assert sorted(key for key in rivals.arrays(TWO) if "scan" in key) == ["scan/1"]
    notes = " ".join(Plan(part).leaderboard.chapters()[0].notes)
    assert f"trains nothing on them: {ONE}." in notes
    assert "in place of the archived results: scan." in notes


def trained(values):
    """By generator and cohort."""
    settings = Plan(values).settings
    places = [*getattr(settings.gap, "generators", ()), *getattr(settings.slides, "cohorts", ())]
    return {place.name: place.models for place in places}


def test_archived_models_are_spared_and_a_new_one_joins_every_set(first):
    values = config("e", "scan", "logistic", generators=["one", "two", "three"])
    values["gap"]["generators"][1]["models"] = ["max_pred", "max_emb"]
    assert trained(values) == {
        "one": ["logistic"],
        "two": ["max_emb", "logistic"],
        "three": ["scan", "logistic"],
    }
    notes = Plan(values).leaderboard.chapters()[0].notes
    assert any("Taken from the archive: max_pred and scan." in note for note in notes)
    assert trained(config("e", "scan", n=[20, 30])) == {"one": ["scan"], "two": ["scan"]}
    assert rank(config("e", "scan", "max_pred")) == first
    assert first[ONE]["models"]["scan"]["bagbench"] == version("bagbench")


def test_a_list_of_its_own_keeps_a_rival_off_a_set():
    values = config("e", "scan", "logistic", generators=["one", "three"])
    values["gap"]["generators"][1]["models"] = ["max_emb"]
    assert trained(values) == {"one": ["logistic"], "three": ["max_emb", "logistic"]}


def test_a_listed_model_trains_where_it_is_listed_and_any_other_everywhere():
    values = config("e", "scan", board={"rivals": ZIP, "models": ["logistic", "max_pred"]})
    values["gap"]["generators"][1]["models"] = ["scan", "max_pred"]
    trained = {
        name: study.settings.models for name, study in Plan(values).synthetic.studies.items()
    }
    assert trained == {"gap/one": ["logistic"], "gap/two": ["logistic", "max_pred"]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"delta": 1.5}, "`delta`"), ({"data": {"m": 4, "r": 2}}, "`data`"), ({"data": {}}, "`data`")],
)
@pytest.mark.parametrize("model", ["logistic", "scan"])  # the second is not even trained
def test_another_generator_is_refused_by_name_while_planning(change, cause, model):
    values = config("e", model)
    values["gap"]["generators"][1] |= change
    with pytest.raises(InputError, match=f"the config:\n  '{TWO}' differs in: {cause}$"):
        Plan(values).leaderboard.write_leaderboard()


def rewritten(member, change):
    """The first archive, with one JSON member changed."""
    old = archive.Archive.open(ZIP)
    members = dict(zip(old.files, old.read(list(old.files)), strict=True))
    change(content := json.loads(members[member]))
    members[member] = json.dumps(content).encode()
    archive.write_zip(ZIP, "leaderboard", members.items(), settings=old.settings, own_models={})


def test_a_rivals_name_cannot_pass_to_another_model():
    rewritten("leaderboard/scores.json", lambda s: s[ONE]["models"]["scan"].update(of="m:Net"))
    with pytest.raises(InputError, match="'scan' is the name of a rival, a m:Net"):
        rank(config("e", "scan", generators=["three"]))


def test_a_rival_that_is_not_trained_needs_no_code(first):
    gone = first[ONE]["models"]["scan"] | {"of": "gone:Net"}
    rewritten("leaderboard/scores.json", lambda s: s[ONE]["models"].update(old=gone))
    variant = {"name": "old", "model": "gone:Net"}
    with pytest.raises(InputError, match="no module 'gone'"):
        Plan(config("e", variant, board={}))
    plan = Plan(config("e", variant, "logistic", generators=["one"]))
    assert plan.synthetic.studies["gap/one"].settings.models == ["logistic"]


def test_a_set_with_scores_alone_cannot_be_entered():
    rewritten("fingerprints.json", lambda sets: sets.pop(ONE))
    with pytest.raises(InputError, match=f"only the scores of '{ONE}'"):
        rank(config("e", "logistic"))


def test_bad_archives_are_refused_and_none_is_overwritten():
    with pytest.raises(InputError, match="is rewritten by this run"):
        Plan(config("first", "logistic"))
    for path, text in (("no.zip", "no such file"), (ROOT / "results/reference.zip", "no rivals")):
        with pytest.raises(InputError, match=text):
            Plan(config("e", "logistic", board={"rivals": str(path)}))
    damaged = bytearray(Path(ZIP).read_bytes())
    damaged[damaged.index(b".safetensors") + 200] ^= 1
    Path(ZIP).write_bytes(damaged)
    with pytest.raises(InputError, match="not a whole bagbench archive"):
        Plan(config("e", "logistic"))
    with zipfile.ZipFile(ZIP, "w") as newer:
        newer.writestr("manifest.json", '{"format": "leaderboard", "version": 2}')
    with pytest.raises(InputError, match="Upgrade bagbench"):
        Plan(config("e", "logistic"))


def test_an_installed_package_finds_the_shipped_archive(tmp_path, monkeypatch):
    (home := tmp_path / "site/bagbench/workflow/results").mkdir(parents=True)
    shutil.move(ZIP, home)
    monkeypatch.setattr(archive, "__file__", str(tmp_path / "site/bagbench/runtime/archive.py"))
    assert list(Rivals("results/leaderboard.zip").sets) == [ONE, TWO]
    plan = Plan({"redraw": "results/leaderboard.zip"})
    assert plan.root == "results/leaderboard-redrawn"
    assert "figures/leaderboard.png" in plan.target("all")
    assert plan.leaderboard.is_stored  # so no rule asks for a set's files


def layered(*presets, **own):
    from snakemake.utils import update_config

    values = {}
    for name in presets:
        update_config(values, yaml.safe_load((ROOT / f"presets/{name}.yaml").read_text()))
    update_config(values, own)
    return values


def test_the_preset_takes_other_lists_of_models_and_of_cohorts():
    assert Plan(layered("leaderboard", slides=None)).slides is None
    assert Field(check_config(layered("leaderboard", slides={"models": ["mean_emb"]})))
    values = layered("leaderboard")
    kept = [c for c in values["slides"]["cohorts"] if c["name"] in ("musk1", "subtype")]
    assert Field(check_config(layered("leaderboard", slides={"cohorts": kept})))


def test_only_a_cohort_whose_files_are_all_public_can_be_entered(tmp_path):
    def private(public):
        plan = Plan(study | {"leaderboard": {"public": public}})
        return plan.leaderboard.write_leaderboard().values["private"]

    preset, study = check_config(layered("leaderboard")), write_study(tmp_path, 30)
    for cohort in (c for c in preset.slides.cohorts if not c.is_public):
        assert {cohort.path, *cohort.label_tables} <= {*preset.leaderboard.public}
    study["slides"]["cohorts"][2]["labels"] = str(shutil.copy("clinical.csv", "own.csv"))
    assert private(preset.leaderboard.public) == ["age", "grade", "life", "pooled"]
    assert private(["in", "clinical.csv"]) == ["life"]


def test_the_entry_preset_trains_one_model_and_skips_absent_data():
    board = {"rivals": ZIP, "models": ["mean_emb"]}
    plan = Plan(values := layered("leaderboard", "enter", leaderboard=board))
    runs = [run for study in plan.synthetic.studies.values() for run in study.runs]
    assert {(run["model"], run["seed"]) for run in runs} == {("bayes", 0), ("mean_emb", 0)}
    assert len(plan.synthetic.studies) == len(values["gap"]["generators"])
    assert plan.slides is None
    assert all_faults(InputError("A fault."), values) == "Error: A fault."
    assert "has no files here: lesion1_n100, " in plan.leaderboard.chapters()[0].notes[1]


def test_an_entry_that_would_train_nothing_is_refused():
    board = {"rivals": ZIP, "models": ["clam"]}
    with pytest.raises(InputError, match=r"'clam' .* not here: .* {name: mine, model: clam}"):
        Plan(layered("leaderboard", "enter", leaderboard=board))
    board["models"] = [{"name": "mine", "model": "max_pred"}]
    assert Plan(layered("leaderboard", "enter", leaderboard=board)).synthetic.studies


def designs(values):
    sets = Plan(values).leaderboard.write_leaderboard().values["sets"]
    return {name: about["design"] for name, about in sets.items()}


def test_planning_tells_other_labels_splits_and_subsets(tmp_path):
    values, table = write_study(tmp_path, 30), pd.read_csv("clinical.csv")
    before = designs(values)

    def changed(rows):
        rows.to_csv("clinical.csv", index=False)
        return {name: differences(now, before[name]) for name, now in designs(values).items()}

    assert not any(changed(table[::-1].assign(Who=table["Who"] + "-x", Unused=1)).values())
    later = changed(table.assign(Months=table["Months"] + (table["Who"] == "p2")))
    assert {name: keys for name, keys in later.items() if keys} == {"life": ["labels"]}
    Path("in/s005.parquet").rename("s005.parquet")
    assert "number of bags" in changed(table[table["File"] != "s005"])["grade"]
    Path("s005.parquet").rename("in/s005.parquet")
    values["slides"]["split"]["seed"] = 1
    assert changed(table) == dict.fromkeys(before, ["splits"])  # noqa: RUF024


def test_cohorts_of_one_folder_are_one_source_unless_named(tmp_path):
    def sources(**board):
        sets = Plan(values | {"leaderboard": board}).leaderboard.write_leaderboard().values["sets"]
        return [about["source"] for about in sets.values()]

    values = write_study(tmp_path, 30)
    shutil.copytree("in", "copy")
    cohorts = values["slides"]["cohorts"]
    cohorts[2:] = [cohorts[0] | {"name": name, "path": name} for name in ("copy", "link")]
    Path("link").symlink_to("in")
    assert sources() == ["grade", "grade", "copy", "grade"]
    assert sources(sources={"x": ["age", "copy"]}) == ["x"] * 4
    with pytest.raises(InputError, match=r"no cohort 'aeg'\. Did you mean 'age'"):
        sources(sources={"x": ["aeg", "copy"]})


@pytest.mark.parametrize(("bags", "width"), [(6, 8), (100, 166), (2000, 1024)])
def test_rounded_features_are_accepted_and_one_other_bag_is_not(bags, width):
    draw, sizes = np.random.default_rng(bags), [5] * bags
    features = (draw.gamma(2, 1, width) + draw.normal(0, 0.3, (bags, 5, width))).astype("float32")

    def differs(means, sizes=sizes):
        return differences(of_means(sizes, means), of_means([5] * bags, features.mean(1)))

    assert not differs(features.astype("float16").astype(float).mean(1))
    assert not differs(torch.from_numpy(features).bfloat16().double().mean(1).numpy())
    means = features.mean(1)
    swapped, other = means[[1, 0, *range(2, bags)]], means.copy()
    other[-1] = means[0]
    for wrong in (swapped, other, means[:, ::-1], 1.2 * means, means + 1, means[:, 1:]):
        assert differs(wrong) == ["features"]
    assert differs(means, [4, *sizes[1:]]) == ["sizes of bags"]
