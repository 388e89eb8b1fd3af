"""`model.zip`: a card, the weights of a model's folds and seeds, and perhaps its encoder's."""

import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from bagbench.bags.store import read_header
from bagbench.cohorts.folds import describe_features
from bagbench.io.atomic import StrPath, atomic_path
from bagbench.io.errors import InputError
from bagbench.io.formats import KEY, check_stamp, stamp
from bagbench.report.privacy import without_paths
from bagbench.report.tables import with_interval
from bagbench.runtime.environment import environment
from bagbench.scoring.new_slides import Trained
from bagbench.studies.own_cohort.results import Results
from bagbench.studies.own_cohort.texts import site_warning
from bagbench.training.fold_bags import SlideBags
from bagbench.training.weights import Weights, read_weights, weights_bytes
from bagbench.wsi.stored_encoder import read_about

_ENCODER = "encoder.safetensors"
_LARGEST_ENCODER = 2**28  # bytes; foundation models are larger, and may seldom be passed on
_LARGEST, _RATIO = 2**32, 20  # what a zip may unpack to: in bytes, and as a multiple of its size
_SHARED = ("unit", "moments", "familiar")  # the weights' details that are of many bags together
_VERSIONS = ("bagbench", "torch", "timm", "openslide-bin")
_NEEDED = ("model", "threshold", "features", "source", "columns", "cautions")  # in a card
_ABOUT = """\
A model that bagbench trained, for research. To use it:  bagbench apply model.zip PATH --out FOLDER

It had the best mean validation score, and answers with the mean of its folds and seeds (members).
The threshold, in log-odds or risk, was fixed on their validation bags. The scores are of choosing
a model within each fold, on that fold's test bags. The mean of all members has no test of its own.

"""


class Bundle(NamedTuple):
    card: dict[str, Any]
    members: list[Weights]
    encoder: bytes | None  # its weights, if they travel with the model


def write_bundle(
    path: StrPath, results: Results, trained: Trained, given: Mapping[str, Any], encoder: str | None
) -> None:
    """`given` is the config's part of the card, and `encoder` the stored one of slides or scans."""
    trusted = [given.get("variant_of", trained.model)]
    task, members = results.task, [read_weights(file, trusted) for file in trained.files]
    bags = SlideBags(slides := trained.slides(), trained.folder, task, results.facts.unit)
    features = describe_features(slides, {}) | members[0].details["features"]
    features["encoder"] = without_paths(features["encoder"])
    validation = results.of_models("predictions", [trained.model]).query("part == 'val'")
    scores = results["answer"]
    is_small = encoder is not None and Path(encoder).stat().st_size <= _LARGEST_ENCODER
    card = {
        "model": trained.model,
        "members": len(members),
        "task": {"kind": task.kind, "label": results.facts.column, "unit": bags.unit},
        "trained_on": {"slides": len(slides), results.facts.cases: slides["case_id"].nunique()},
        # A summary of numbers would give single patients' values.
        "labels": task.count(bags.table["label"].tolist()) if task.names else "numbers",
        "split": without_paths(results.facts.split),
        "cautions": _cautions(results, given),
        "scores": json.loads(scores.to_json(orient="records", double_precision=15)),
        "threshold": task.threshold(validation, given["operating_point"]),
        **given,
        "encoder_in_zip": given["encoder_in_zip"] and is_small,
        "features": features,
        **(_encoding(bags, encoder) if encoder else {}),
        "versions": {k: v for k, v in environment()["packages"].items() if k in _VERSIONS},
    }
    shown = {
        key: value for key, value in card.items() if key != "encoder" and value not in ([], {})
    }
    shown["scores"] = {
        task.all_metrics[row["metric"]].name: with_interval(row, "value") or "undefined"
        for row in scores.to_dict("records")
    }
    text = yaml.safe_dump(shown, sort_keys=False, allow_unicode=True, width=99)
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo("card.txt"), _ABOUT + text)  # undated
        archive.writestr(zipfile.ZipInfo("card.json"), json.dumps(stamp("model files") | card))
        for index, weights in enumerate(members):
            details = {key: weights.details.get(key) for key in _SHARED} | {"features": features}
            content = weights_bytes(replace(weights, details=details))
            archive.writestr(zipfile.ZipInfo(f"{index}.safetensors"), content)
        if encoder and card["encoder_in_zip"]:
            archive.writestr(zipfile.ZipInfo(_ENCODER), Path(encoder).read_bytes())


def _cautions(results: Results, given: Mapping[str, Any]) -> list[str]:
    """Sentences that whoever applies the model must read. `apply` prints them."""
    said = list(filter(None, [site_warning(results)]))
    if given["source"] == "demo":
        said.append("It was trained on generated slides, and knows nothing of real tissue.")
    if given["tissue_masks"]:
        said.append("Masks marked the training slides' tissue. In new ones, `tiling` finds it.")
    return said


def _encoding(bags: SlideBags, encoder: StrPath) -> dict[str, Any]:
    """From the bags, which may have been kept through a change of the config."""
    made = [read_header(bags.path(slide)).settings for slide in bags.slides["slide_id"]]
    network = made[0].get("network") or read_about(encoder)
    if "slicing" in made[0]:
        return {"slicing": made[0]["slicing"], "encoder": network}
    tilings = Counter(json.dumps(settings["tiling"]) for settings in made)
    return {
        "tiling": json.loads(tilings.most_common(1)[0][0]),  # single slides may have overrides
        "coarsest_mpp": max(settings["mpp"] for settings in made),
        "encoder": network,
    }


def read_bundle(path: StrPath, trusted: Collection[str] = ()) -> Bundle:
    """Building a user's model runs its module, so the zip may name only one that is `trusted`."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
            size = sum(entry.file_size for entry in archive.infolist())
            if size > min(_LARGEST, _RATIO * Path(path).stat().st_size + 2**24):
                raise ValueError(f"it would unpack to {size >> 20:,} MiB")
            card, members = json.loads(_member(archive, "card.json")), []
            check_stamp(path, card.pop(KEY), "model files")
            if not card.keys() >= {*_NEEDED} or card["members"] < 1:
                raise ValueError("its card is incomplete")
            for name in (f"{index}.safetensors" for index in range(card["members"])):
                (file := Path(folder, name)).write_bytes(_member(archive, name))
                try:
                    members.append(read_weights(file, trusted))
                except InputError as error:
                    raise InputError(str(error).replace(str(file), str(path))) from None
            has_encoder = _ENCODER in archive.namelist()
            return Bundle(card, members, _member(archive, _ENCODER) if has_encoder else None)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
        *(RuntimeError, KeyError, TypeError, ValueError),  # the first is for a password
    ) as error:
        raise InputError(
            f"{path}: this is damaged, cut short, or no model of bagbench ({error}). Copy "
            "results/<name>/slides/<cohort>/model.zip again, as it is."
        ) from None


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than its stated size is unpacked, which only these two methods can promise."""
    if (entry := archive.getinfo(name)).compress_type > zipfile.ZIP_DEFLATED:
        raise ValueError(f"{name} is neither stored nor deflated")
    with archive.open(entry) as file:
        return file.read(entry.file_size)
