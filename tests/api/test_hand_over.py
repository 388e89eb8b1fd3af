"""One small study makes two models, which are then applied as their recipient would."""

import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from PIL import Image
from sklearn.metrics import roc_curve

import bagbench
from bagbench.api import new_bags
from bagbench.api.command import run_apply
from bagbench.config.registry import ModelSpec
from bagbench.io.csv import read_csv
from bagbench.io.formats import stamp
from bagbench.plan.versions import code_digest
from bagbench.runtime.archive import _RESULTS
from bagbench.runtime.bundle import read_bundle
from bagbench.training.weights import weights_bytes
from bagbench.wsi.demo.write import write_pyramid
from tests.support.runs import run_in
from tests.training.test_private_weights import SIZE, WIDTH, cohort, leaks

PATIENTS, ODD = 24, "=a, {b} é"
BAGS = cohort(2 * PATIENTS + 6)
TIMES = np.random.default_rng(0).uniform(100, 900, PATIENTS).round(3)
BAGS.features[:, :24] -= np.resize(TIMES, len(BAGS) // 2).repeat(2 * SIZE)[:, None] / 100


def write_slide(path, seed, is_dark, mpp=0.5):
    generator = np.random.default_rng(seed)
    pixels = np.full((256, 256, 3), 255, np.uint8)
    colour = np.array([130, 60, 150] if is_dark else [210, 130, 180]) + generator.integers(-9, 9, 3)
    pixels[32:224, 32:224] = colour + generator.integers(-20, 20, (192, 192, 1))
    path.parent.mkdir(exist_ok=True)
    write_pyramid(path, Image.fromarray(pixels), mpp)


def write_table(path, rows, prefix):
    """Two slides for each patient."""
    table = pd.DataFrame(BAGS.features.reshape(-1, SIZE, WIDTH)[rows].reshape(-1, WIDTH))
    slides = np.repeat(rows, SIZE)
    table = table.add_prefix("f").assign(Glass=[f"{prefix}glass{n}" for n in slides])
    table = table.assign(Who=[f"{prefix}person{n // 2}" for n in slides])
    patients = slides // 2 % PATIENTS
    table.assign(Days=TIMES[patients], Dead=(patients % 4 > 0) * 1).to_csv(path, index=False)


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_weights):
    folder = tmp_path_factory.mktemp("secretfolder")
    ids = [f"secretscan{index}" for index in range(12)]
    for index, name in enumerate(ids):
        write_slide(folder / f"scans/{name}.tif", index, index % 2)
    for index, name in enumerate(["pale", ODD]):
        write_slide(folder / f"new/{name}.tif", 20 + index, index)
    labels = {"slide_id": ids, "case_id": ids, "label": ["negative", "positive"] * 6}
    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    write_table(folder / "table.csv", np.arange(2 * PATIENTS), "secret")
    write_table(folder / "later.csv", 2 * PATIENTS + np.arange(6), "later")
    table = {"source": "features", "task": "survival", "unit": "patient"}
    table["columns"] = {"slide_id": "Glass", "case_id": "Who", "time": "Days", "event": "Dead"}
    slides = {
        "cohorts": [
            {"name": "c", "source": "slides", "path": f"{folder}/scans", "labels": "labels.csv"},
            {"name": "new", "source": "slides", "path": "new"},
            {"name": "life", "path": "table.csv", "models": ["auto"], **table},
            {"name": "later", "path": "later.csv", "models": ["auto"], **table},
        ],
        "encoder": {"name": "test_resnet", "weights": str(tiny_weights)},
        "tiling": {"size": 64, "mpp": 0.5, "min_area": 0.001},
        "models": ["mean_pred", "logistic"],
        "folds": 2,
        "split": {"kind": "kfold", "val": 0.17},
        "epochs": 1,
        "grid": {"lr": [1e-6]},
        "operating_point": {"sensitivity": 1},
        "bootstrap": {"draws": 20},
    }
    predicted = (f"slides/{n}/predictions.csv" for n in ("new/predicted/c", "later/predicted/life"))
    run_in(folder, {"slides": slides}, "slides/c/model.zip", "slides/life/model.zip", *predicted)
    return folder


@pytest.fixture
def results(study, tmp_path, monkeypatch):
    """The working directory is the recipient's: it has the zips and the new inputs alone."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(study / "new", "new")
    shutil.copy(study / "later.csv", ".")
    shutil.copy(study / "results/run/slides/c/model.zip", ".")
    shutil.copy(study / "results/run/slides/life/model.zip", "life.zip")
    return study / "results/run/slides"


@pytest.fixture
def apply(results, monkeypatch, caplog):
    """Runs the command, and leaves this process's logging and torch as they were."""
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setattr("bagbench.api.apply.claim_device", lambda *_: torch.device("cpu"))
    caplog.set_level("INFO", "bagbench")

    def run(*arguments, model="model.zip", draws=False):
        with monkeypatch.context() as patched:
            if not draws:
                patched.setattr("bagbench.api.apply.write_heatmaps", lambda *_: None)
            if error := run_apply([model, *map(str, arguments), "--out", "out"]):
                raise SystemExit(error)
        return read_csv("out/predictions.csv", ["reason"]).set_index("slide_id")

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The ids of the slides that get encoded."""
    ids, encode = [], new_bags.encode_slide
    monkeypatch.setattr(
        new_bags, "encode_slide", lambda *given: (ids.append(given[1].slide), encode(*given))
    )
    return ids


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(edit=lambda card: None, **files):
    """`model.zip` with an edited card, and other files; `encoder=None` takes that out."""
    content = members("model.zip")
    edit(card := json.loads(content["card.json"]))
    content["card.json"] = json.dumps(card)
    content |= {f"{name}.safetensors": data for name, data in files.items()}
    with zipfile.ZipFile("model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in filter(content.get, content):
            archive.writestr(name, content[name])


def test_apply_gives_the_workflows_numbers_at_validations_threshold(apply, results):
    ours = apply("new", draws=True)
    best = read_csv(results / "c/scores.csv").groupby("model")["val_loss"].mean().idxmin()
    theirs = read_csv(results / "new/predicted/c/predictions.csv").query("model == @best")
    theirs = theirs.drop(columns="in_training").set_index("slide_id")
    assert best == "logistic"
    assert {"unfamiliar", "logit", "sd", "members"} <= set(theirs)
    pd.testing.assert_frame_equal(ours[list(theirs)], theirs, rtol=1e-5)

    val = read_csv(results / "c/predictions.csv").query("model == @best and part == 'val'")
    _, sensitivity, cuts = roc_curve(val["label"], val["logit"], drop_intermediate=False)
    first = sensitivity.argmax()
    assert ours["threshold"].tolist() == pytest.approx([cuts[first : first + 2].mean()] * 2)
    assert ours["at_threshold"].to_dict() == {"pale": "negative", ODD: "positive"}
    assert Path("out/heatmaps/pale.png").read_bytes().startswith(b"\x89PNG")

    apply("new/pale.tif")  # no picture of an earlier run stays beside other predictions
    assert not list(Path("out/heatmaps").iterdir())


def test_a_table_is_matched_by_name_and_pooled_by_patient(apply, results):
    table = pd.read_csv("later.csv").assign(Days="unknown", label=np.arange(6 * SIZE) // SIZE)
    table[table.columns[::-1]].to_csv("later.csv", index=False)
    ours = apply("later.csv", model="life.zip")
    theirs = read_csv(results / "later/predicted/life/predictions.csv")
    theirs = theirs.drop(columns="in_training").set_index("slide_id")
    pd.testing.assert_frame_equal(ours[list(theirs)], theirs, rtol=1e-5)
    val = read_csv(results / "life/predictions.csv").query("part == 'val'")
    assert ours["threshold"].tolist() == pytest.approx([val["risk"].median()] * 3)
    assert not ours["unfamiliar"].any()
    assert ours["risk"].std() > 0.1

    features = [f"f{index}" for index in range(WIDTH)]
    table.loc[table["Who"] == table["Who"][0], features] *= 100
    table.to_csv("later.csv", index=False)
    with pytest.raises(SystemExit, match=r"grossly unlike.*add --allow-unlike"):
        apply("later.csv", model="life.zip")
    flagged = apply("later.csv", "--allow-unlike", model="life.zip")["unfamiliar"]
    assert flagged.tolist() == [True, False, False]
    table.rename(columns={"Glass": "Piece"}).to_csv("later.csv", index=False)
    assert len(apply("later.csv", "--allow-unlike", "--id-column", "Piece", model="life.zip")) == 3
    table.drop(columns="f7").to_csv("later.csv", index=False)
    with pytest.raises(SystemExit, match="needs a feature that this lacks: 'f7'"):
        apply("later.csv", model="life.zip")


def test_python_loads_it(results, study):
    model = bagbench.load_model(shutil.copy("model.zip", "renamed"))
    theirs = read_csv(results / "new/predicted/c/predictions.csv").query("model == 'logistic'")
    new = bagbench.read_cohort(results / "new/bags")
    ours = model.predict(new)
    assert isinstance(model, bagbench.Model)
    assert "in_training" not in ours
    for column in ("logit", "unfamiliar"):
        assert ours[column].tolist() == pytest.approx(theirs[column].tolist(), rel=1e-5)
    means = model.patch_scores(new).groupby("slide_id")["score"].mean()
    assert means["pale"] < 0 < means[ODD]
    bag = bagbench.read_bags(results / "new/bags/pale.parquet")
    assert bagbench.predict(model, bag) == pytest.approx(ours["logit"].min(), rel=1e-5)
    scores = model.score(bagbench.read_cohort(results / "c/bags", study / "labels.csv"))
    assert (scores["auroc"], scores["sensitivity"], scores["specificity"]) == (1, 1, 1)
    with pytest.raises(bagbench.InputError, match=r"copy its model\.zip"):
        model.save("weights")


def test_the_card_has_the_counts_and_the_answer(results):
    card, text = bagbench.load_model("model.zip").card, members("model.zip")["card.txt"].decode()
    answer = read_csv(results / "c/answer.csv")
    assert [row["metric"] for row in card["scores"]] == answer["metric"].tolist()
    assert card["scores"][0]["value"] == pytest.approx(answer["value"][0])
    for words in ("6 negative, 6 positive", "64 px at 0.5 µm/px", "test_resnet", "members: 2"):
        assert words in text
    assert f"{answer['value'][0]:.3f} [{answer['low'][0]:.3f}," in text
    assert not _RESULTS.fullmatch("slides/c/model.zip")


def test_it_holds_no_patients_data(results):
    local = bagbench.load_model(results / "life/models/auto/fold0_seed0.safetensors")
    secrets = ["secret", "/tmp", *local.weights.details["digests"], *map(str, TIMES)]
    for name in ("model.zip", "life.zip"):
        content = Path(name).read_bytes()  # which is not compressed
        assert b"bagbench trained" in content
        assert not [secret for secret in secrets if f"{secret}".encode() in content]
    for name, data in members("life.zip").items():
        assert name in ("card.txt", "card.json") or name.endswith(".safetensors")
        if name.endswith(".safetensors"):
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            details = json.loads(header["__metadata__"]["bagbench"])["details"]
            assert set(details) == {"features", "unit", "moments", "familiar"}
            numbers = {
                k: np.array(v) for k, v in (details["moments"] | details["familiar"]).items()
            }
            assert leaks(safetensors.numpy.load(data) | numbers, BAGS) == []


def test_bad_slides_stop_no_other_and_nothing_is_encoded_twice(apply, encoded, capsys):
    Path("new/broken.svs").write_bytes(b"no slide")
    write_slide(Path("new/coarse.tif"), 1, True, mpp=2)
    write_slide(Path("new/bare.tif"), 1, True, mpp=None)
    first = apply("new")
    assert first["logit"].dropna().index.tolist() == [ODD, "pale"] == encoded
    assert "--mpp" in first["reason"]["bare"]
    assert "scanned at 2 µm/px" in first["reason"]["coarse"]
    assert first["reason"]["broken"]
    assert "2 predicted, 0 of them unfamiliar, and 3 bad." in capsys.readouterr().out

    write_slide(Path("new/pale.tif"), 21, True)
    Path("new").rename("moved")
    second = apply("moved", "--mpp", 0.5)
    assert encoded[2:] == ["bare", "pale"]
    assert second["logit"]["pale"] == second["logit"][ODD] == first["logit"][ODD]
    with pytest.raises(SystemExit, match="every slide is bad"):
        apply("moved/broken.svs")


def test_what_it_did_not_write_stays(apply, encoded):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    apply("new/pale.tif")
    for name in ("out/heatmaps/pale.png", "out/predictions.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
        with pytest.raises(SystemExit, match=f"{name}: `apply` did not write this"):
            apply("new")
        assert Path(name).read_text() == Path("out/notes.txt").read_text() == "mine"
        Path(name).unlink()
    assert encoded == ["pale"]


def test_another_encoder_is_refused_before_any_slide(apply, encoded, tiny_weights, monkeypatch):
    state = safetensors.torch.load_file(tiny_weights)
    safetensors.torch.save_file(state | {"bn1.bias": state["bn1.bias"] + 1}, "other.safetensors")
    with pytest.raises(SystemExit, match=r"other\.safetensors has other weights of test_resnet"):
        apply("new", "--encoder", "other.safetensors")
    with pytest.raises(SystemExit, match="no feature file here"):
        apply("new", model="life.zip")
    Path("features").mkdir()
    np.save("features/a.npy", np.ones((5, 7), np.float32))
    with pytest.raises(SystemExit, match="these are from an unnamed encoder"):
        apply("features")

    def offline(*_, **__):
        raise ConnectionError("no network")

    rewrite(encoder=None)
    monkeypatch.setattr("timm.models._builder.load_pretrained", offline)
    with pytest.raises(SystemExit, match=r"could not be downloaded.*as --encoder"):
        apply("new")
    assert not encoded
    assert apply("new", "--encoder", tiny_weights)["at_threshold"]["pale"] == "negative"


@pytest.mark.parametrize("role", ["name", "architecture"])
def test_the_zip_imports_nothing(apply, role):
    Path("theirs.py").write_text("open('ran', 'w')\nclass Net: ...\n")
    rewrite(lambda card: card["encoder"].update({role: "theirs:Net", "code": "another"}))
    with pytest.raises(SystemExit, match="add --trust theirs:Net"):
        apply("new")
    with pytest.raises(SystemExit, match="theirs:Net is missing here, or was edited"):
        apply("new", "--trust", "theirs:Net")
    own = replace(read_bundle("model.zip").members[0], spec=ModelSpec("theirs:Net"))
    rewrite(**{"0": weights_bytes(own)})
    with pytest.raises(SystemExit, match=r"model\.zip: .*'theirs:Net'.*with --trust"):
        apply("new")
    assert not Path("ran").exists()


def test_an_encoder_of_ones_own_runs_once_it_is_named(apply, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    code = "import timm\ndef build():\n    return timm.create_model('test_resnet', num_classes=0)\n"
    Path("handed.py").write_text(code)
    before = apply("new/pale.tif")
    own = {"architecture": "handed:build", "code": code_digest([Path("handed.py").absolute()])}
    rewrite(lambda card: card["encoder"].update(own))
    pd.testing.assert_frame_equal(
        apply("new/pale.tif", "--trust", "handed:build"), before, rtol=1e-4
    )


def test_a_damaged_foreign_huge_or_newer_zip_is_named_as_such(results, tiny_weights):
    whole, other = Path("life.zip").read_bytes(), io.BytesIO()
    with zipfile.ZipFile(other, "w") as archive:
        archive.writestr("manifest.json", "{}")
    generator = np.random.default_rng(0)
    cases = [b"", other.getvalue(), tiny_weights.read_bytes(), whole[:-9], whole[: len(whole) // 2]]
    for at in generator.integers(4000, len(whole) - 1000, 8):
        cases.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in cases:
        Path("bad.zip").write_bytes(content)
        with pytest.raises(bagbench.InputError, match=r"bad\.zip: this is damaged, cut short, or"):
            bagbench.load_model("bad.zip")
    with pytest.raises(bagbench.InputError, match="no such file"):
        bagbench.load_model("absent.zip")

    rewrite(lambda card: card.pop("threshold"))
    with pytest.raises(bagbench.InputError, match="its card is incomplete"):
        bagbench.load_model("model.zip")
    rewrite(lambda card: card.update(stamp("model files", version=99), members="many"))
    with pytest.raises(bagbench.InputError, match=r"model\.zip: .* format 99.*Upgrade bagbench"):
        bagbench.load_model("model.zip")
    rewrite(encoder=bytes(2**26))
    with pytest.raises(bagbench.InputError, match="would unpack to 64 MiB"):
        bagbench.load_model("model.zip")
