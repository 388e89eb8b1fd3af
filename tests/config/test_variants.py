"""Variants and grids over options: what a config means, and which jobs it changes."""

import re
from copy import deepcopy

import pytest
import yaml
from snakemake.cli import parse_config

from bagbench.config.models import typed
from bagbench.config.registry import ModelSpec, entry, label_of
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.io.names import cell_name, encode, option_text
from bagbench.plan.run import Plan

MINE = """
import torch
from torch import nn
import bagbench

class Net(nn.Module):
    def __init__(self, width, pooling="mean", scale=1):
        super().__init__()
        self.score, self.pooling = nn.Linear(width, 1), pooling

    def forward(self, batch):
        scores = self.score(batch.features).squeeze(1)
        if self.pooling == "max":
            return bagbench.Output(batch.pad(scores, -torch.inf).amax(1), scores)
        return bagbench.Output(batch.pad(scores, 0).sum(1) / batch.sizes, scores)

class Fixed(bagbench.SelfFitting):
    def __init__(self, width, step):
        super().__init__()
        self.register_buffer("weights", torch.zeros(width))
        self.column = 0 if step == "first" else -1

    def fit(self, train, val):
        self.weights[self.column] = 1

    def forward(self, batch):
        return batch.pad(batch.features @ self.weights, -torch.inf).amax(1)
"""
SHARP = {"name": "sharp", "model": "clam", "options": {"temperature": 0.25}}
COHORTS = [{"name": "c", "source": "demo"}]


@pytest.fixture(autouse=True)
def with_own_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "varied.py").write_text(MINE)


def everywhere(first):
    """A config with the variant in each list, and defined in the list at place `first`."""
    lists = [[SHARP if place == first else "sharp"] for place in range(11)]
    take = iter(lists).__next__
    return {
        "fit": {"cpu_models": take()},
        "synthetic": {"models": take(), "replicates": {"points": [{"models": take(), "n": [100]}]}},
        "gap": {
            "models": take(),
            "generators": [{"name": "g", "models": take()}],
            "assumptions": {"models": take()},
            "overrides": [{"models": take(), "epochs": 3}],
        },
        "slides": {
            "models": take(),
            "cohorts": [COHORTS[0] | {"models": take()}],
            "heatmaps": {"models": take()},
            "overrides": [{"models": take(), "epochs": 4}],
        },
    }


@pytest.mark.parametrize("first", range(11))
def test_a_variant_defined_in_any_list_is_known_in_all_and_when_read_again(first):
    given = everywhere(first)
    before, settings = deepcopy(given), check_config(given)
    assert given == before
    stored = yaml.safe_load(yaml.safe_dump(settings.model_dump(mode="json")))
    for own in (settings, check_config(stored)):
        gap, slides = own.gap, own.slides.of(own.slides.cohorts[0])
        studies = own.synthetic, gap.study(gap.generators[0]), gap.comparison(gap.assumptions)
        found = [study.training(*study.models) for study in (*studies, slides)]
        assert [t.spec for t in found] == [ModelSpec("clam", SHARP["options"]).resolved()] * 4
        assert [t.protocol.epochs for t in found] == [1000, 3, 20, 4]
        assert label_of(*slides.models) == entry(*slides.models).label == "sharp"


def test_its_models_overrides_come_first_then_its_definition_then_its_own():
    variant = {"name": "v", "model": "clam", "options": {"k": 2, "hidden": 2}, "grid": {"lr": [3]}}
    overrides = [
        {"models": ["v"], "options": {"hidden": 3}, "patience": 3},
        {"models": ["clam"], "options": {"hidden": 1, "embedding": 1}, "patience": 1, "epochs": 1},
        {"models": ["clam"], "grid": {"lr": [1], "k": [4, 5]}},
    ]
    slides = {"cohorts": COHORTS, "models": ["clam", variant], "overrides": overrides}
    study = check_config({"slides": slides}).slides
    plain, varied = map(study.training, study.models)
    assert [varied.spec.options[key] for key in ("embedding", "k", "hidden")] == [1, 2, 3]
    assert (varied.protocol.epochs, varied.protocol.patience, varied.cells) == (1, 3, [{"lr": 3}])
    assert plain.cells == [{"lr": 1, "option_k": 4}, {"lr": 1, "option_k": 5}]
    assert (plain.spec.options["hidden"], plain.protocol.patience) == (1, 1)


def test_temperature_is_the_studys_axis_only_beside_a_model_that_has_it():
    def cells(*models):
        overrides = [{"models": list(models), "grid": {"temperature": [3]}}]
        study = check_config({"slides": {"cohorts": COHORTS, "overrides": overrides}}).slides
        return [study.training(model).cells for model in ("clam", "clam_t")]

    assert cells("clam", "clam_t") == [[{"lr": 1e-4}], [{"lr": 1e-4, "temperature": 3}]]
    assert cells("clam")[0] == [{"lr": 1e-4, "option_temperature": 3}]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("{name: a, model: clam}, {name: a, model: dsmil}", "differ, and have one name"),
        ("{name: a, model: clam}, {name: A, model: clam}", "differ, and have one name"),
        ("{name: a, model: clam}, a", "lists 'a' more than once"),
        ("{name: sharp, model: clam}, Sharp", "no model 'Sharp'. Did you mean 'sharp'?"),
        *(
            (f"{{name: '{name}', model: clam}}", "is a name of bagbench's own")
            for name in ("scan", "Bayes", "chosen", "CLAM-T", "bayes_mil_vis.x", "NaN")
        ),
        *(
            (f"{{name: '{name}', model: clam}}", "cannot name a variant and its folder")
            for name in ("a/b", "..", "a b", "a:B", "1e3", "=a", "a.", "", "a" * 61)
        ),
        ("{name: a}", "models[0].model: is missing"),
        ("{model: clam}", "models[0].name: is missing"),
        ("{name: a, model: clam, option: {}}", "unknown key 'option'. Did you mean 'options'?"),
        ("{name: a, model: clam}, {name: b, model: a}", "'a' is no built-in model"),
        ("{name: a, model: 'varied:Nett'}", "defines no 'Nett'"),
        ("{name: a, model: supervised}", "has nothing to vary"),
        ("{name: a, model: clam, options: {k: 0}}", "the variant 'a': options of clam: k: should"),
        ("{name: a, model: clam, grid: {k: [1, 0]}}", "k: should be greater"),
        ("{name: a, model: clam, grid: {kk: [1]}}", "no option of clam. Did you mean 'k'?"),
        ("{name: a, model: clam, grid: {k: 1}}", "grid.k: should be a list"),
        ("{name: a, model: clam, grid: {k: []}}", "grid.k: is empty"),
        ("{name: a, model: clam, grid: {lr: [-1]}}", "grid.lr[0]: should be greater than 0"),
        ("{name: a, model: clam, grid: {dropout: [0.1, 1e-1]}}", "a value more than once"),
        ("{name: a, model: clam, grid: {k: [1]}, options: {k: 1}}", "both among `options` and"),
        ("{name: a, model: 'varied:Net', grid: {scale: [.inf]}}", "should be a finite number"),
        ("{name: a, model: logistic, grid: {lr: [1]}}", "fits itself, so `grid.lr` has no effect"),
        ("{name: a, model: transmil, grid: {heads: [8, 5]}}", "a's 5 heads do not divide"),
        (f"{{name: a, model: clam, grid: {{k: {[*range(1, 1002)]}}}}}", "over 1000 combinations"),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_variant_is_refused(models, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_config(yaml.safe_load(f"synthetic: {{models: [{models}]}}"))


@pytest.mark.parametrize("where", ["variant", "override", "command line"])
def test_a_users_class_gets_the_same_values_wherever_they_are_written(where):
    options = "options: {a: 1e-4, b: [1.e3, {c: -2E+1}], d: false, e: null, f: 3, g: 1e, h: 'x: y'}"
    gap = f"{{n: [8], models: [{{name: 'n1', model: 'varied:Net', {options}}}]}}"
    if where == "override":
        gap = f"{{models: [varied:Net], overrides: [{{models: [varied:Net], {options}}}]}}"
    given = typed(parse_config([f"gap={gap}"]))
    study = check_config(given if where == "command line" else {"gap": yaml.safe_load(gap)}).gap
    expected = [0.0001, [1000, {"c": -20}], False, None, 3, "1e", "x: y"]
    assert list(study.training(*study.models).spec.options.values()) == expected


def test_a_variant_that_only_enters_the_leaderboard_is_checked_too():
    with pytest.raises(InputError, match="the variant 'sharp': options of clam: k: should"):
        Plan({"gap": {}, "leaderboard": {"models": [SHARP | {"options": {"k": 0}}]}})


def fits(*models, cells_per_job=1):
    """The settings of each fit job, by its model and name."""
    gap = {"models": list(models), "n": [8], "grid": {"lr": [1, 2, 3], "penalty": [0]}}
    jobs = Plan({"gap": gap, "fit": {"cells_per_job": cells_per_job}}).synthetic
    where = {"study": "gap/paper", "dataset": "n8_delta2_seed0"}
    return {
        (model, pack["cells"]): jobs.fit_synthetic(model=model, **where, **pack)
        for model in map(encode, jobs.studies["gap/paper"].settings.models)
        for pack in jobs.packs(model, **where)
    }


def test_an_edit_refits_the_variant_alone_and_a_new_value_its_cells_alone():
    def keys(k, values):
        own = {"name": "own", "model": "varied:Net", "grid": {"scale": values}}
        found = fits("clam", SHARP | {"options": {"k": k}}, own)
        return {(*job, settings.key) for job, settings in found.items()}

    before = keys(1, ["1e-3"])
    assert [job[0] for job in keys(2, [0.001]) - before] == ["sharp"] * 3
    assert before < keys(1, [None, 0.001])
    alone = {job[1]: settings.key for job, settings in fits("clam").items()}
    assert alone == {name: key for model, name, key in before if model == "clam"}


def test_cells_train_together_only_with_the_same_options():
    variant = {"name": "v", "model": "abmil_emb", "grid": {"hidden": [4, 8]}}
    jobs = [settings.values for settings in fits(variant, cells_per_job=2).values()]
    packs = [(j["model"]["options"]["hidden"], [cell["lr"] for cell in j["cells"]]) for j in jobs]
    assert packs == [(4, [3, 2]), (4, [1]), (8, [3, 2]), (8, [1])]


def test_any_values_give_distinct_plain_folders():
    values = [1, "1", 1.5, True, "true", None, "", "a/b", "ab", "AB", [1, 2], [12], "é", "x" * 300]
    names = [cell_name({"lr": 1, "option_x": value}) for value in values]
    assert len({name.lower() for name in names}) == len(values)
    assert all(re.fullmatch(r"lr1_[\w.~-]{1,80}", name, re.ASCII) for name in names)
    assert [*map(option_text, ["/home/me/w.pt", ["~/a/b", "c/d"]])] == ["…/w.pt", '["…/b", "c/d"]']


def test_a_variant_asks_for_a_gpu_as_its_model_does():
    names = {"a": "logistic", "a.b": "clam", "c": "dsmil", "d": "clam"}
    models = [{"name": name, "model": model} for name, model in names.items()]
    devices = Plan({"gap": {"models": models}, "fit": {"cpu_models": ["dsmil", "d"]}}).devices
    assert [*map(devices.has_gpu, [*names, "clam"])] == [False, True, False, False, True]
