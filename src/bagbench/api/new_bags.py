"""How the inputs of `apply` become bags: in the way that the model's own did."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import safetensors.torch

from bagbench.api.new_scans import as_bags, scans_at
from bagbench.bags.store import read_header
from bagbench.cohorts.imported.arrays import read_features
from bagbench.cohorts.imported.bags import Placing, import_bag
from bagbench.cohorts.imported.layouts import companion, find_features, is_instance_table
from bagbench.cohorts.imported.table import InstanceTable
from bagbench.cohorts.inventory import Slide, Source
from bagbench.cohorts.labels import Labels, read_labels
from bagbench.cohorts.own import find_slides, own_inventory
from bagbench.config import encoding
from bagbench.config.cards import HUB, SAME_SCALE
from bagbench.config.cohorts import SlidesCohort
from bagbench.config.columns import Columns
from bagbench.config.own_source import source_files
from bagbench.io.atomic import write_bytes, write_text
from bagbench.io.digests import describe, if_unchanged
from bagbench.io.errors import InputError, gathering
from bagbench.io.formats import KEY
from bagbench.io.names import encode, slide_file
from bagbench.plan.versions import code_digest
from bagbench.runtime.bundle import Bundle
from bagbench.volumes.slices import Slicing
from bagbench.wsi.encode import SlideJob, SlideOutputs, encode_slide
from bagbench.wsi.encoder import Encoder
from bagbench.wsi.faults import BadSlideError
from bagbench.wsi.formats import true_cause
from bagbench.wsi.reader import SlideReader
from bagbench.wsi.weights import gather

_log = logging.getLogger(__name__)


def find_inputs(
    asked: Namespace, bundle: Bundle, work: Path
) -> tuple[Sequence[Slide], Callable[[Slide], None], dict[str, str]]:
    """The inputs, what makes each one's bag in `work`, and the images that it will encode."""
    card, path = bundle.card, asked.path
    load = cache(partial(_load_encoder, asked, bundle, work))
    if "slicing" in card and (volumes := scans_at(path, Slicing(**card["slicing"]))):
        firsts = {name: [scan.files[0][0]] for name, scan in volumes.items()}
        named = _with_patients(asked, firsts)
        images = {name: str(files[0]) for name, files in firsts.items()}
        return *as_bags(named, volumes, card, work, load, asked.allow_unlike), images
    if (scans := find_slides(path, [])) and "tiling" in card:
        images = {slide: files[0].path for slide, files in scans.items()}
        return _with_patients(asked, scans), partial(_encode, asked, card, work, load), images
    if not scans and is_instance_table(path):
        names = dict.fromkeys(name.partition("[")[0] for name in card["features"].get("names", ()))
        columns = card["columns"] | ({"slide_id": asked.id_column} if asked.id_column else {})
        table = InstanceTable(path, Columns(**columns, features=list(names)))
        bags = table.bags()
        slides = _with_patients(asked, {bag: [Source(path)] for bag in bags}, table.labels)
        readers = {bag: partial(bags.pop, bag) for bag in bags}
    else:
        slides = _with_patients(asked, find_features(path))
        files = {slide.id: str(slide.file) for slide in slides}
        readers = {s: partial(read_features, f, companion(f, "coords")) for s, f in files.items()}
    if not slides:
        wanted = "slide" if "tiling" in card else "scan" if "slicing" in card else "feature"
        raise InputError(
            f"{path}: there is no {wanted} file here. The model was trained on `source: "
            f"{card['source']}`: give a folder of {wanted} files that were made in the same way."
        )

    def imported(slide: Slide) -> None:
        placing = Placing(mpp=slide.mpp, fallback_mpp=asked.mpp)
        import_bag(work / "bags" / slide_file(slide.id), slide.id, readers[slide.id], placing)

    return slides, imported, {}


def _with_patients(
    asked: Namespace, files: Mapping[str, list[Source]], own: Labels | None = None
) -> Sequence[Slide]:
    """Patients and scales come from `--table`, the `own` table or barcodes. Labels are not read."""
    with gathering(f"{asked.path} cannot be read", problems := list[str]()):
        known = read_labels([asked.table], problems, roles=()) if asked.table else own or Labels()
        known = replace(known, entries=[replace(entry, label="") for entry in known.entries])
        cohort = SlidesCohort(name="new", source="slides", path=asked.path, labels=asked.table)
        found = own_inventory(cohort, files, known, problems)
    for warning in found.warnings:
        _log.warning(warning)
    return found.slides


def _encode(
    asked: Namespace, card: dict[str, Any], work: Path, load: Callable[[], Encoder], slide: Slide
) -> None:
    """A good bag stays for as long as its slide, the scale, the tiling and the encoder do."""
    image, name, tiling = Path(str(slide.file)), encode(slide.id), encoding.Tiling(**card["tiling"])
    with SlideReader(image) as scan:
        if not (mpp := slide.mpp or scan.mpp or asked.mpp):
            raise BadSlideError(true_cause(image) or "it states no scale. Give its µm/px as --mpp.")
    if mpp > SAME_SCALE * max(card["coarsest_mpp"], tiling.mpp) and not asked.allow_unlike:
        raise BadSlideError(
            f"it is scanned at {mpp:.3g} µm/px, and the model needs {tiling.mpp:g}. Give a finer "
            "scan, or add --allow-unlike to have its patches enlarged."
        )
    bag, record = work / "bags" / slide_file(slide.id), work / f"records/{name}.json"
    how = [card["encoder"], card["tiling"], encoding.TISSUE_RULE, mpp]
    with suppress(OSError, ValueError):
        then, *files = json.loads(record.read_bytes())
        if then == how and all(map(if_unchanged, [image, bag], files)):
            return
    encoder, read = load(), describe(image)
    _log.info("Encoding %s", slide.id)
    outputs = SlideOutputs(bag, work / f"thumbnails/{name}.jpg", work / f"tissue/{name}.png")
    encode_slide(image, SlideJob(slide.id, tiling, mpp), outputs, lambda: encoder)
    if read_header(bag).instances:
        write_text(record, json.dumps([how, read, describe(bag)]))


def _load_encoder(asked: Namespace, bundle: Bundle, work: Path) -> Encoder:
    """Its weights are the given file's, or the zip's, or the hub's. Their digest must match."""
    about, file = bundle.card["encoder"], work / "encoder.safetensors"
    name, architecture = about["name"], about.get("architecture", about["name"])
    for own in (own for own in (name, architecture) if ":" in own and not own.startswith(HUB)):
        if own not in asked.trust:
            raise InputError(f"{asked.model} would run {own!r}. If you trust it, add --trust {own}")
        is_checked = about["code"] and not asked.allow_unlike
        if is_checked and about["code"] != code_digest(source_files(own.partition(":")[0])):
            raise InputError(
                f"{own} is missing here, or was edited. Ask the model's makers for it."
            )
    if bundle.encoder:
        write_bytes(file, bundle.encoder)
    weights = asked.encoder or (str(file) if bundle.encoder else None)
    recipe = {key: about[key] for key in ("truncate", "options", "mean", "std") if key in about}
    recipe |= {"name": architecture if weights else name, "weights": weights}
    try:
        state, found = gather(encoding.Encoder(**recipe))
        if found["sha256"] != about["sha256"]:
            raise InputError(f"{weights or 'The hub'} has other weights of {name} than it needs.")
    except InputError as error:
        fix = "The model's makers have the right file, as their run's encoder.safetensors."
        raise InputError(f"{asked.model}: {error} {fix} Give that as --encoder.") from None
    write_bytes(file, safetensors.torch.save(state, {KEY: json.dumps(about)}))
    encoder = Encoder(file, asked.device)
    file.unlink()  # the folder may be passed on, which the weights' licence may forbid
    return encoder
