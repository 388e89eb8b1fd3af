from pathlib import Path

import pytest
import yaml
from snakemake.utils import update_config

from bagbench.config.reference import settings_page
from bagbench.config.registry import FORMS, MODELS, about
from bagbench.config.root import check_config
from bagbench.config.synthetic import Synthetic
from bagbench.io.errors import InputError

ROOT = Path(__file__).parents[2]


def check(text):
    return check_config(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("synthetc: {}", "unknown key 'synthetc'. Did you mean 'synthetic'?"),
        ("synthetic: {data: {R: 2}}", "synthetic.data: unknown key 'R'. Did you mean 'r'?"),
        ("synthetic: {epochs: many}", "synthetic.epochs: should be a whole number, not 'many'."),
        ("synthetic: {epochs: yes}", "synthetic.epochs: should be a number, not true."),
        ("synthetic: {seeds: 3}", "synthetic.seeds: should be a list, in square brackets, not 3."),
        ("synthetic: {seeds: [1, 1]}", "lists 1 more than once"),
        ("synthetic: {grid: {lr: [.nan]}}", "synthetic.grid.lr[0]: should be a finite number"),
        ("synthetic: {grid: {lr: []}}", "synthetic.grid.lr: is empty"),
        ("synthetic: {data: {r: 16}}", "r = 16 exceeds s_low = 15"),
        ("synthetic: {data: {k: 9, m: 8}}", "k = 9 exceeds m = 8"),
        ("synthetic: {data: {mu: 1e8}}", "too far from 0 for float32"),
        ("synthetic: {data: {s_low: 50}}", "s_low = 50 exceeds s_high = 45"),
        ("synthetic: {data: {m: 10}}", "8 heads do not divide data.m = 10"),
        ("synthetic: {models: [smap_prd]}", "no model 'smap_prd'. Did you mean 'smap_pred'?"),
        ("synthetic: {models: [bayes]}", "always scored"),
        (
            "synthetic: {overrides: [{models: [abmil_pred], options: {hiden: 2}}]}",
            "options of abmil_pred: unknown key 'hiden'. Did you mean 'hidden'?",
        ),
        ("{name: ../up, synthetic: {}}", "'../up' cannot name a folder"),
        ("name: nothing", "no study is turned on"),
    ],
)
def test_a_bad_setting_gets_one_message(text, message):
    with pytest.raises(InputError) as error:
        check(text)
    assert message in str(error.value)
    assert len(str(error.value).splitlines()) == 2


def test_values_may_arrive_as_text():
    typed = check("{name: 2024, synthetic: {epochs: '5', steps: 'null', grid: {lr: [1e-3]}}}")
    assert typed == check("{name: '2024', synthetic: {epochs: 5, grid: {lr: [0.001]}}}")


def test_a_repeated_key_is_refused(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("synthetic:\n  epochs: 5\n  seeds: [0]\n  epochs: 6\n")
    with pytest.raises(
        InputError, match=r"mine.yaml: 'epochs' is set on line 2 and again on line 4"
    ):
        check_config(yaml.safe_load(file.read_text()), [file])


def test_overrides_apply_in_order_and_only_where_named():
    study = Synthetic(
        steps=50,
        grid={"lr": [0.5], "penalty": [0.25]},
        overrides=[
            {"models": ["smap_pred", "abmil_pred"], "steps": 7, "options": {"hidden": 4}},
            {"models": ["smap_pred"], "steps": None, "grid": {"lr": [2, 3]}},
        ],
    )
    spec, sgd, cells = vars(study.training("smap_pred")).values()
    assert (spec.options["hidden"], sgd.steps) == (4, None)
    assert cells == [{"lr": 3, "penalty": 0.25}, {"lr": 2, "penalty": 0.25}]
    assert study.training("abmil_pred").protocol.steps == 7
    assert study.training("max_pred").protocol.steps == 50


@pytest.mark.parametrize(
    "file", [ROOT / "config.yaml", *sorted(ROOT.glob("presets/*.yaml"))], ids=lambda f: f.name
)
def test_shipped_configs_are_valid(file):
    base = file.with_stem({"packed": "paper", "enter": "leaderboard"}.get(file.stem, file.stem))
    update_config(values := yaml.safe_load(base.read_text()), yaml.safe_load(file.read_text()))
    name = {"config": "demo", "enter": "entry"}.get(file.stem, base.stem)
    assert check_config(values, [file]).name == name


def test_the_resolved_config_means_what_the_original_did():
    values = yaml.safe_load((ROOT / "config.yaml").read_text())
    values["synthetic"]["overrides"].append({"models": ["max_pred"], "grid": {"lr": [0.5]}})
    values["slides"]["overrides"].append({"models": ["clam"], "grid": {"lr": [0.5]}})
    original = check_config(values)
    again = check_config(original.model_dump(mode="json"))
    for ours, theirs in ((original.synthetic, again.synthetic), (original.slides, again.slides)):
        assert list(map(ours.training, ours.models)) == list(map(theirs.training, ours.models))


def test_the_settings_page_is_current():
    page = settings_page()
    assert "| None" not in page, "a setting has no description"
    assert (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8") == page


def test_the_methods_can_describe_every_model():
    assert all(about(name) for name in [*MODELS, *FORMS])
