"""A few numbers from every rule's outputs, kept with the versions that made them.

After raising a version, record them again:  python -m tests.workflow.golden
"""

import contextlib
import copy
import json
import shutil
import tempfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.numpy import load_file

from bagbench.plan.run import Plan
from bagbench.runtime.records import Records
from tests.migrations.released.make import CONFIG
from tests.support.planted_tasks import write_study
from tests.support.releases import unpack_release
from tests.support.runs import run

FILE = Path(__file__).with_name("golden.json")
HARDER = {
    "lattice": {"layout": "grid", "r": 2, "s_low": 4, "s_high": 6, "dof": 3},
    "dense": {"direction": "dense", "correlation": 0.8},
    "scattered": {"lesion": "scattered"},
    "diffuse": {"lesion": "diffuse", "offset": 0.5},
    "concepts": {"kinds": 2, "rule": "co_occurrence"},
    "slide": {"layout": "slide", "scale": 0.002},
}


def run_all(folder):
    """The first release's tiny run again, from its inputs, with what has been added since."""
    shutil.rmtree(unpack_release(folder) / "results")
    config = copy.deepcopy(CONFIG)
    slides, compose = config["slides"], {"train": 2, "val": 2, "test": 2, "side": 2, "lesion": 1}
    slides["models"] += ["supervised"]
    slides["cohorts"] += [
        {"name": "pool", "source": "pcam", "path": "pool", "compose": compose},
        {"name": "table", "source": "features", "path": "table.csv"},
    ]
    slides["predict"]["trained_on"] = ["nodes"]
    (folder / "table.csv").write_text("1,a,0.5,1\n0,b,2,3\n")
    generator = np.random.default_rng(0)
    for index in range(30):
        file = folder / f"pool/{('train', 'val', 'test')[index % 3]}/{index % 2}/{index}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(generator.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(file)
    with contextlib.chdir(folder):
        targets = [f"slides/{name}/slides.csv" for name in ("pool", "table", "imported")]
        targets += ["slides/new/predicted/nodes/predictions.csv"]
        for exhibit in Plan(config).report.exhibits.values():
            for files in exhibit.inputs.values():
                targets += [files] if isinstance(files, str) else files
        untrained = ("pool", "table", "comparisons.csv")
        targets = [t for t in targets if not t.startswith("leaderboard")]  # it needs every cohort
        wanted = [t for t in targets if "/slides.csv" in t or t.split("/")[1] not in untrained]
        entries = _entries(config, [t for t in wanted if not t.startswith("tables/")]) | _gap()
        config = write_study(folder, patients=24) | {"name": "tasks"}
        config["slides"] |= {
            "folds": 1,
            "split": {"val": 0.25, "test": 0.25},
            "sizes": [8],
            "epochs": 2,
        }
        targets = [f"slides/{c['name']}/learning_curve.csv" for c in config["slides"]["cohorts"]]
        tasks = _entries(config, [*targets, "slides/comparisons.csv"])
        return entries | {f"tasks/{job}": tasks[job] for job in tasks if "import" not in job}


def _gap():
    tests = {"n": 40, "n_test": 40, "epochs": 2, "grid": {"lr": [0.1]}, "models": ["mean_pred"]}
    generators = [
        {"name": name, "delta": 3, "data": {"m": 8, **data}} for name, data in HARDER.items()
    ]
    gap = {"models": ["auto"], "n": [40], "seeds": [0], "n_test": 40, "generators": generators}
    targets = [f"gap/{name}/scores.csv" for name in HARDER]
    targets += ["gap/lattice/localisation.csv", "gap/assumptions/aurocs.csv"]
    return _entries({"name": "gap", "gap": gap | {"assumptions": tests}}, targets)


def _entries(config, targets):
    run(config, targets)
    root = Path("results", config["name"]).absolute()
    jobs = [file.parent.relative_to(root / "settings") for file in root.glob("settings/**/*.json")]
    return {str(job): _entry(root, str(job)) for job in jobs}


def _entry(root, job):
    files = [root / file for file in Records(root).of_job(job)["outputs"]]
    files = [f for file in files for f in (sorted(file.glob("[!.]*")) if file.is_dir() else [file])]
    values = np.concatenate([[], *(np.ravel(a) for file in files for a in _arrays(file))])
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    # Squashed, so that a large column hides no small one, and weighted, so that order counts.
    squashed, weights = np.arcsinh(values), np.cos(np.arange(len(values)))
    sums = [float(f"{total:.5g}") for total in (np.abs(squashed).sum(), squashed @ weights)]
    # Other processors round otherwise, and the passes of auto's search amplify that.
    tolerance = 5e-3 if _descends_from_auto(root, job) else 2e-4
    return [_versions(root, job), len(values), *sums, tolerance]


def _makers(root, job):
    records = Records(root)
    return {records.of_file(file)["job"] for file in records.of_job(job)["inputs"]}


@cache
def _descends_from_auto(root, job):
    return "/auto/" in job or any(_descends_from_auto(root, each) for each in _makers(root, job))


@cache
def _versions(root, job):
    """One number for the versions of a job and of all that it descends from."""
    own = json.loads((root / f"settings/{job}/job.json").read_text())["settings"]
    above = sorted({_versions(root, maker) for maker in _makers(root, job)})
    return zlib.crc32(repr([own["version"], own["values"].get("version"), above]).encode())


def _arrays(file):
    if file.suffix == ".safetensors" and "auto" not in file.parts:  # eigenvectors have any sign
        return [array for _, array in sorted(load_file(file).items())]
    if file.suffix not in (".csv", ".parquet"):
        return []
    table = pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)
    features = [np.stack(table["features"])] if "features" in table else []
    return [table.select_dtypes("number").astype(float).to_numpy().T, *features]


def unannounced(then, now):
    """The jobs whose results have changed while their versions have not."""

    def differs(old, new):
        tolerance = new[4] * old[2] + 1e-3
        return old[1] != new[1] or not np.allclose(old[2:4], new[2:4], rtol=0, atol=tolerance)

    shared = (name for name in now if name in then and then[name][0] == now[name][0])
    return [name for name in shared if differs(then[name], now[name])]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measured = run_all(Path(scratch))
    if changed := unannounced(json.loads(FILE.read_text()), measured):
        raise SystemExit(f"First raise the version of the rule or model behind {changed[0]}.")
    lines = (f"{json.dumps(name)}: {json.dumps(measured[name])}" for name in sorted(measured))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
