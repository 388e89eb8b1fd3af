"""Makes a release's fixture: one tiny run of both studies, and all that it stored.

Run it with that release, and never again with a later one:

    PYTHONPATH=RELEASE/src python tests/migrations/released/make.py tests/migrations/released/v1.zip
"""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import safetensors.torch
import tifffile
import timm
import torch
import yaml

import bagbench

SYNTHETIC = ["max_pred", "mean_pred", "abmil_pred", "smap_pred", "abmil_conv_pred", "max_emb"]
SYNTHETIC += ["mean_emb", "abmil_emb", "smap_emb", "transmil", "scan"]
GATED = ["clam", "clam_t", *(f"bayes_mil_{kind}" for kind in ("vis", "sdpr", "crf", "apcrf"))]
CONFIG = {
    "name": "pinned",
    "fit": {"cells_per_job": 2},
    "synthetic": {
        "data": {"m": 8, "s_low": 5, "s_high": 8},
        "n_test": 40,
        "size_sweep": {"n": [40]},
        "delta_sweep": {"delta": []},
        "models": SYNTHETIC,
        "steps": 10,
        "grid": {"lr": [0.1, 0.01], "penalty": [0.01]},
        "handcrafted": {"r": [3], "delta": [2.0]},
        "bootstrap": {"draws": 20},
    },
    "slides": {
        "cohorts": [
            {
                "name": "nodes",
                "source": "camelyon16",
                "path": "scans",
                "skip_missing_slides": True,
            },
            {"name": "new", "source": "slides", "path": "new"},
            {"name": "imported", "source": "features", "path": "features"},
        ],
        "encoder": {"name": "test_resnet", "weights": "tiny.safetensors", "truncate": True},
        "tiling": {"size": 32, "mpp": 4},
        "models": ["logistic", "dsmil", "transmil_nystrom", *GATED],
        "folds": 1,
        "split": {"val": 0.25, "test": 0.25},
        "epochs": 4,
        "standardise": True,
        "grid": {"lr": [0.01], "attention_kl": [1e-3], "temperature": [0.5, 2]},
        "overrides": [
            {"models": GATED, "options": {"embedding": 4, "hidden": 4}},
            {"models": ["dsmil"], "options": {"query": 4}},
            {
                "models": ["transmil_nystrom"],
                "options": {"embedding": 8, "heads": 2, "landmarks": 4},
            },
        ],
        "bootstrap": {"draws": 20},
        "predict": {"cohorts": ["new"]},
    },
}
PICTURES = {"figures", "checks", "heatmaps"}  # large, and never read back
# A megabyte each. Those that stay are of two classes and of survival.
BULKY = re.compile(r".*/(fits/auto/.*|models/auto/fold1.*|(age|grade)/models/auto/.*)\.safetensors")
LESION = "".join(
    f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>'
    for order, (x, y) in enumerate([(34, 34), (126, 34), (126, 126), (34, 126)])
)


def write_inputs(folder):
    generator = np.random.default_rng(0)
    (folder / "scans").mkdir()
    for index in range(8):
        name = f"{('normal', 'tumor')[index % 2]}_{index // 2 + 1:03}"
        grain = generator.integers(-30, 30, (20, 20, 1)).repeat(8, 0).repeat(8, 1)
        pixels = np.array([200, 120, 180]) + grain
        if index % 2:
            pixels[32:128, 32:128] -= 60
            (folder / f"scans/{name}.xml").write_text(
                '<ASAP_Annotations><Annotations><Annotation Type="Polygon" PartOfGroup="_0">'
                f"<Coordinates>{LESION}</Coordinates></Annotation></Annotations></ASAP_Annotations>"
            )
        scale = {"resolution": (2500, 2500), "resolutionunit": "centimeter"}
        tiled = {"tile": (32, 32), "compression": "deflate", "metadata": None}
        tifffile.imwrite(folder / f"scans/{name}.tif", pixels.astype(np.uint8), **scale, **tiled)
    (folder / "new").mkdir()
    shutil.copy(folder / "scans/tumor_001.tif", folder / "new/unseen.tif")
    (folder / "features").mkdir()
    np.save(folder / "features/a.npy", generator.standard_normal((5, 3), np.float32))

    torch.manual_seed(0)
    state = timm.create_model("test_resnet").state_dict()
    coarse = {key: v.sign() * 0.0625 if v.ndim == 4 else v for key, v in state.items()}  # zips well
    kept = {key: v for key, v in coarse.items() if not key.startswith(("layer4", "fc"))}
    safetensors.torch.save_file(kept, folder / "tiny.safetensors")
    (folder / "settings.yaml").write_text(yaml.safe_dump(CONFIG))


def store(target, folder, *configs):
    """Run each config in the folder, and keep the inputs and all that is ever read back."""
    command = [sys.executable, "-m", "snakemake", "all", "export", "-s", bagbench.snakefile()]
    for config in configs:
        subprocess.run([*command, "--cores", "2", "--configfile", config], cwd=folder, check=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*"), key=lambda file: file.stat().st_mtime_ns):
            path = file.relative_to(folder)
            drawn = file.suffix in (".pdf", ".png", ".jpg") and {*path.parts} & PICTURES
            skipped = {*path.parts} & {".snakemake", "logs"} or file.suffix == ".html"
            if file.is_file() and not (drawn or skipped or BULKY.fullmatch(path.as_posix())):
                archive.write(file, path)  # oldest first, so that unpacking keeps the order


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        store(sys.argv[1], Path(name), "settings.yaml")
