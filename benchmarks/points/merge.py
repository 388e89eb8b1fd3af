"""Puts trained points into an archive, and works out its scores and verdicts again."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path

from bagbench.config.root import check_config
from bagbench.config.synthetic import Grid
from bagbench.io.atomic import write_bytes
from bagbench.io.csv import write_csv
from bagbench.io.digests import sha256
from bagbench.io.errors import InputError, some
from bagbench.io.formats import write_frame
from bagbench.report.tables import write_table
from bagbench.runtime.archive import Archive, write_archive
from bagbench.runtime.provenance import VERSION
from bagbench.scoring import synthetic_scores
from bagbench.studies.shifted_mean import exhibits, tables
from benchmarks.points.plan import Point, missing, planned, studies
from benchmarks.points.train import is_done, receipt


def merge(folder, config, path):
    """The archive at `path` becomes that of `config`, which may differ only in its points."""
    archive, new = Archive.open(path), missing(config, path)
    _check(folder, config, check_config(archive.settings), new)
    with tempfile.TemporaryDirectory() as scratch:
        root, points = Path(scratch), planned(config)
        stale = "predictions/|^blocks/|^leaderboard/"  # a redraw ranks the models again
        kept = [n for n in archive.files if n in points or not re.search(stale, n)]
        archive.unpack(kept, [root / name for name in kept])
        for point in new:
            write_bytes(root / point.file, (folder / point.file).read_bytes())
        _score(root, studies(config))

        provenance = root / "provenance.json"
        made = json.loads(provenance.read_bytes())
        receipts = (json.loads(receipt(folder, point).read_bytes()) for point in new)
        machines = Counter(json.dumps(each["environment"]) for each in receipts)
        made["environments"] += [{**json.loads(e), "jobs": n} for e, n in sorted(machines.items())]
        files = sorted(file for file in root.rglob("*") if file.is_file() and file != provenance)
        made["files"] = {file.relative_to(root).as_posix(): sha256(file) for file in files}
        made |= {"version": VERSION, "settings": config.model_dump(mode="json")}
        provenance.write_text(json.dumps(made))
        write_archive(path, provenance, archive.own_models)
    print(f"{len(new)} points were merged into {path}.")


def _check(folder, config, archived, new):
    if lacking := [point.file for point in new if not is_done(folder, point)]:
        raise InputError(f"{folder} lacks {some(lacking)}, as the preset plans it. Run `train`.")
    points = planned(config)
    receipts = {file: json.loads(file.read_bytes()) for file in sorted(folder.rglob("*.json"))}
    taken = {receipt(folder, p) for p in points.values() if p.run.get("budget") == "full"}
    runs = (made["run"] for file, made in receipts.items() if file not in taken)
    if lines := [_at_full_budget(run) for run in runs if run.get("budget") == "full"]:
        raise InputError(
            f"{folder} has points at the full budget that the preset does not. Add these to the "
            "end of its `synthetic.overrides`, and merge again:\n" + "\n".join(lines)
        )
    if _carried(config) != _carried(archived):
        raise InputError(
            "the preset's replicates, handcrafted models or data are not the archive's, and only "
            "the workflow makes those. Set them as they were, or run the preset with `export`."
        )


def _at_full_budget(run):
    at = {"n": [run["n"]], "delta": [run["delta"]]}
    full = {"n": [run["n"]], "steps": None, "grid": Grid().model_dump()}
    return "    - " + json.dumps({"models": [run["model"]], "at": at, **full})


def _carried(config):
    """What decides the tables whose predictions no archive has."""
    study, settings = studies(config)["synthetic"], config.synthetic
    replicates = [(run, Point("", study, run).recipe) for run in study.replicates]
    return (
        replicates,
        settings.handcrafted,
        settings.data,
        settings.n_test,
        settings.size_sweep.delta,
    )


def _score(root, plans):
    for name, plan in plans.items():
        runs, folder = plan.runs, root / name
        files = [root / Point(name, plan, run).file for run in runs]
        scores = synthetic_scores.score(runs, files)
        localisation, maps = synthetic_scores.localise(runs, files)
        differences, draws = synthetic_scores.compare(runs, files, **dict(plan.settings.bootstrap))
        write_csv(folder / "scores.csv", scores)
        write_csv(folder / "summary.csv", synthetic_scores.summarise(scores))
        write_csv(folder / "localisation.csv", localisation)
        write_csv(folder / "example_maps.csv", maps)
        write_csv(folder / "differences.csv", differences)
        write_frame(folder / "draws.parquet", draws, "draws")
        if not name.startswith("blocks/"):
            level = plan.settings.bootstrap.level
            write_csv(folder / "pairs.csv", synthetic_scores.pairs(scores, draws, level))

    (claims,) = (e for e in exhibits.chapter(plans["synthetic"]).exhibits if "claims" in e.stem)
    inputs = {
        name: root / files if isinstance(files, str) else [root / file for file in files]
        for name, files in claims.inputs.items()
    }
    write_table([root / f"{claims.stem}.csv"], *tables.claims(**inputs, **claims.arguments))
