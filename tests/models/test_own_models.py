"""Users' own models and torchmil's, by name."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import bagbench
from bagbench.bags.batch import LoadedBags
from bagbench.config.process import Process
from bagbench.config.registry import ModelSpec, entry
from bagbench.config.root import check_config
from bagbench.io.errors import InputError
from bagbench.models.build import build
from bagbench.plan import versions
from bagbench.plan.versions import model_version
from bagbench.tasks import TWO_CLASSES
from bagbench.training.weights import read_weights

HEADER = "import torch\nfrom torch import nn\nfrom bagbench import Output\n"
MODEL = """
class Net(nn.Module):
    def __init__(self, width, gain=1.0):
        super().__init__()
        self.linear, self.gain = nn.Linear(width, 1), gain

    def forward(self, batch):
        scores = self.gain * self.linear(batch.features)
        logits = batch.pad(scores).sum(1)
        return {}
"""
BAGS = bagbench.generate(Process(m=8, layout="grid", r=2, s_low=4, s_high=5), 8, 2.0, 9000)
BRIEFLY = {"steps": 2, "grid": {"lr": [0.01], "penalty": [0]}}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in a fresh working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_file(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    yield write_file
    for module in [name for name in sys.modules if name.partition(".")[0] in ("lab", "helper")]:
        del sys.modules[module]


def test_a_module_with_options_and_bare_logits_trains(write):
    write("lab/deep/nets.py", HEADER + MODEL.format("logits"))  # namespace packages
    result = bagbench.fit("lab.deep.nets:Net", BAGS, BAGS, options={"gain": 3}, **BRIEFLY)
    model = result.best_model()
    scores = 3 * model.linear(torch.from_numpy(BAGS.features)).detach().numpy().ravel()
    expected = np.add.reduceat(scores, BAGS.starts)
    np.testing.assert_allclose(bagbench.predict(model, BAGS), expected, atol=1e-4)


def test_weights_alone_never_import_a_module(write):
    write("lab.py", HEADER + MODEL.format("logits"))
    bagbench.fit("lab:Net", BAGS, BAGS, **BRIEFLY).write("history", "weights")
    del sys.modules["lab"]
    with pytest.raises(InputError, match="would run that module's code"):
        bagbench.load_model("weights")
    with pytest.raises(InputError, match="would run that module's code"):
        read_weights("weights", ["lab:Other"])
    assert "lab" not in sys.modules
    assert type(read_weights("weights", ["lab:Net"]).model()).__name__ == "Net"


def test_planning_sees_what_a_model_is_without_running_it(write):
    write("lab/__init__.py", "raise SystemExit(3)\nfrom .nets import Net")
    write("lab/nets.py", "from . import base\nclass Net(base.Base): ...")
    write("lab/base.py", "from bagbench import SelfFitting as Fits\nclass Base(Fits): ...")
    assert entry("lab:Net").fits_itself
    program = (
        "import sys; from bagbench.config.root import check_config as check; "
        "check({'gap': {'models': ['lab:Net']}}); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_the_digest_follows_what_the_model_imports(write):
    files = {
        "lab/__init__.py": "",
        "lab/nets.py": "import helper\nfrom .layers import SIZE\nclass Net: ...\n",
        "lab/layers.py": "SIZE = 1\n",
        "lab/plots.py": "",
        "helper.py": "",
    }

    def digest(name=None, added=""):
        for file, text in files.items():
            write(file, text + (added if file == name else ""))
        model_version.cache_clear()
        versions._code.cache_clear()
        return model_version("lab.nets:Net")

    changed = {name for name in files if digest(name, "x = 1") != digest()}
    assert changed == files.keys() - {"lab/plots.py"}
    assert digest("lab/nets.py", "# a remark") == digest()


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("absent:Net", "", "no module 'absent' in .* Put absent.py there"),
        ("lab:Nett", MODEL.format(0), "lab.py defines no 'Nett'. Did you mean 'Net'"),
        ("lab.py:Net", "", "without '.py' or slashes"),
        ("../lab:Net", "", "does not name a class"),
        ("lab.Net", "", "as in my_package.module:MyModel"),
        ("lab:Net", "\nclass Net(:", r"lab.py, line 2"),
    ],
)
def test_a_wrong_name_is_refused_with_the_config(write, name, source, message):
    write("lab.py", source)
    with pytest.raises(InputError, match=message):
        check_config({"gap": {"models": [name]}})


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (MODEL.format("scores"), {}, r"logits came as \(\d+, 1\).*shape \(8,\).*per bag"),
        (MODEL.format("Output(logits, logits)"), {}, "scores came as .*per instance"),
        (MODEL.format("logits, scores"), {}, "forward returned a tuple"),
        (MODEL.format("logits"), {"gian": 2}, "unexpected keyword argument 'gian'"),
        ("Net = nn.Identity", {}, "no parameters to train"),
        ("def Net(width): return 1", {}, "Derive it from torch.nn.Module"),
        ("import not_installed\nNet = 1", {}, "needs the module 'not_installed'"),
    ],
)
def test_a_model_that_breaks_the_interface_is_told_how(write, source, options, message):
    write("lab.py", HEADER + source)
    with pytest.raises(InputError, match=message):
        bagbench.fit("lab:Net", BAGS, BAGS, options=options, **BRIEFLY)


PEERS = {
    "ABMIL": {},
    "CAMIL": {"nystrom_att_dim": 8, "n_landmarks": 4},
    "CLAM_SB": {"k_sample": 2},
    "DeepGraphSurv": {},
    "DSMIL": {},
    "DTFDMIL": {"n_groups": 2},
    "GTP": {"att_dim": 8, "n_clusters": 2, "n_heads": 2},
    "IIBMIL": {"att_dim": 8},
    "PatchGCN": {},
    "ProbSmoothABMIL": {"n_samples_train": 4, "n_samples_test": 4},
    "SETMIL": {"att_dim": 8},
    "SmABMIL": {},
    "SmoothABMIL": {},
    "SmTransformerABMIL": {"transf_att_dim": 8},
    "TransformerABMIL": {"transf_att_dim": 8},
    "TransformerProbSmoothABMIL": {"transf_att_dim": 8, "n_samples_test": 4},
    "TransMIL": {"att_dim": 8},
}


@pytest.mark.parametrize("name", PEERS)
def test_torchmils_models_train_and_predict_by_name(name):
    pytest.importorskip("torchmil")
    result = bagbench.fit(f"torchmil.models:{name}", BAGS, BAGS, options=PEERS[name], **BRIEFLY)
    model, source = result.best_model(), LoadedBags.of(BAGS)
    together, alone = model(source.batch([0, 1, 2])), model(source.batch([2]))
    assert together.scores.shape == (BAGS.sizes[:3].sum(),)
    assert together.logits.isfinite().all()
    torch.testing.assert_close(together.logits[2:], alone.logits)


def test_a_torchmil_model_gets_torchmils_graph_and_loss():
    utils = pytest.importorskip("torchmil.utils")
    model = build(ModelSpec("torchmil.models:SmoothABMIL"), 8, task=TWO_CLASSES)
    batch = replace(LoadedBags.of(BAGS).batch([0]), labels=torch.ones(1))
    size = len(batch.features)
    edges, weights = utils.build_adj(batch.positions.numpy(), dist_thr=1.5)
    weights = utils.normalize_adj(edges, weights, size)
    graph = torch.zeros(1, size, size)
    graph[0, edges[0], edges[1]] = torch.from_numpy(weights).float()
    _, losses = model.model.compute_loss(batch.labels, batch.features[None], graph)
    output = model(batch)
    ours = F.binary_cross_entropy_with_logits(output.logits, batch.labels) + output.aux_loss
    assert ours.item() == pytest.approx(sum(losses.values()).item(), rel=1e-5)
    with pytest.raises(InputError, match="needs the instances' positions"):
        model(replace(batch, positions=None))
