"""`bagbench apply`: from `model.zip` and new slides to predictions and heatmaps."""

import json
import logging
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from bagbench.api.new_bags import find_inputs
from bagbench.cohorts.listing import list_slides
from bagbench.config.slides import Heatmaps
from bagbench.io.atomic import write_text
from bagbench.io.csv import write_csv
from bagbench.io.digests import sha256
from bagbench.io.errors import InputError, some
from bagbench.report.privacy import without_paths
from bagbench.runtime.bundle import read_bundle
from bagbench.scoring.new_slides import predict_slides
from bagbench.scoring.predictions import for_people, read_predictions
from bagbench.studies.own_cohort.heatmaps import Run, write_heatmaps
from bagbench.training.device import claim_device
from bagbench.wsi.faults import BadSlideError, PassingFaultError

_WORK = ".bagbench"  # hidden, so that its bags are never taken for inputs

_log = logging.getLogger(__name__)


def apply(asked: Namespace) -> None:
    """Fill the folder `out`. A bad slide's row of predictions has only its `reason`."""
    asked.device = claim_device(asked.device, torch.get_num_threads())
    bundle, out = read_bundle(asked.model, asked.trust), Path(asked.out)
    card, work, task = bundle.card, out / _WORK, bundle.members[0].task
    _own_files(out)
    found, make_bag, images = find_inputs(asked, bundle, work)
    for caution in card["cautions"]:
        _log.warning("The model's card says: %s", caution)
    records: list[dict[str, Any]] = [vars(slide) | {"columns": {}} for slide in found]
    for slide, record in zip(found, records, strict=True):
        try:
            make_bag(slide)
        except (BadSlideError, PassingFaultError) as error:
            _log.warning("%s is bad: %s", slide.id, error)
            record |= {"file": None, "fault": str(error)}
    slides = list_slides(work, records, task, composed=True)
    slides["encoder"] = slides["encoder"].map(without_paths)  # as the card has it
    good, bad = slides.query("status == 'ok'"), slides.query("status != 'ok'")
    if good.empty:
        raise InputError(f"{asked.path}: every slide is bad, as said above. Put them right.")

    run = Run(card["model"], 0, work / "slides.parquet", work / "patches.parquet")
    refusal = f"{asked.model} cannot predict {asked.path}"
    allow_unlike = asked.allow_unlike or bool(images)  # the encoder's digest has been checked
    where = work / "bags", run._asdict(), asked.device
    predict_slides(bundle.members, card["features"], good, *where, refusal, allow_unlike)
    table = task.decided(for_people(read_predictions(run.slides)[0], task), card["threshold"])
    rows = [table.astype({"members": "Int64"}), bad[["slide_id", "case_id", "reason"]]]
    shutil.rmtree(new := work / "new", ignore_errors=True)
    write_csv(new / "predictions.csv", pd.concat(rows).assign(model=card["model"]))
    write_csv(new / "slides.csv", slides)
    write_heatmaps(new / "heatmaps", [run], new / "slides.csv", work, images, {}, Heatmaps())

    old, files = _own_files(out), _outputs(new)  # both are listed, so a killed run can start again
    write_text(work / "written.json", json.dumps([*old.values(), *map(sha256, files)]))
    for file in old:
        file.unlink()
    for file in files:
        (target := out / file.relative_to(new)).parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    odd = sum(table.get("unfamiliar", ()))
    print(f"{len(table)} predicted, {odd} of them unfamiliar, and {len(bad)} bad. See {out}.")


def _outputs(folder: Path) -> list[Path]:
    tops = [folder / name for name in ("predictions.csv", "slides.csv", "heatmaps")]
    return [file for top in tops for file in (top, *top.rglob("[!.]*")) if file.is_file()]


def _own_files(out: Path) -> dict[Path, str]:
    """The outputs that are there, with their digests. Any that `apply` did not write is refused."""
    listing, found = out / _WORK / "written.json", {file: sha256(file) for file in _outputs(out)}
    written = json.loads(listing.read_bytes()) if listing.exists() else []
    others = [str(file) for file, digest in found.items() if digest not in written]
    if others or out.is_file():
        names = some(others or [str(out)], 3)
        raise InputError(f"{names}: `apply` did not write this. Move it, or give another --out.")
    return found
