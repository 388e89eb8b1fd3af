"""The scans that `apply` is given, sliced and cut into runs as the model's own were."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from bagbench.bags.store import Bags, read_bags, write_bags
from bagbench.cohorts.inventory import Slide
from bagbench.cohorts.scans.files import Found, find_scans, is_mask, list_all
from bagbench.io.errors import InputError, gathering, some
from bagbench.io.names import encode, slide_file
from bagbench.studies.own_cohort.scan_pictures import draw_scan
from bagbench.volumes.encode import cut, encode_scan
from bagbench.volumes.scan import runs_of
from bagbench.volumes.slices import Slicing
from bagbench.wsi.encoder import Encoder
from bagbench.wsi.faults import BadSlideError

_log = logging.getLogger(__name__)


def scans_at(path: str, slicing: Slicing) -> dict[str, Found]:
    with gathering(f"{path} cannot be read", problems := list[str]()):
        listed = list_all(path, "path")
        if masks := [str(file.source) for file in listed if is_mask(file)]:
            _log.warning("These are taken for masks, and left out: %s", some(masks, 3))
        files = [file for file in listed if not is_mask(file)]
        return find_scans(files, slicing.sequences, slicing.plane, problems)[0]


def as_bags(
    named: Sequence[Slide],
    scans: Mapping[str, Found],
    card: Mapping[str, Any],
    work: Path,
    load: Callable[[], Encoder],
    is_stated: bool,
) -> tuple[list[Slide], Callable[[Slide], None]]:
    """The bags of the `named` scans, and what makes each. A scan is encoded only once."""
    slicing, region = Slicing(**card["slicing"]), card["features"].get("region")
    bags, scan_of = [], {}
    for scan in named:
        found = scans[scan.id]
        patient = found.patient if found.patient and scan.case_id == scan.id else scan.case_id
        for bag in runs_of(scan.id, found.slices, region) or [scan.id]:
            bags.append(replace(scan, id=bag, case_id=patient))
            scan_of[bag] = scan.id

    @lru_cache(1)
    def encoded(name: str) -> Bags:
        found, file = scans[name], work / "scans" / slide_file(name)
        if found.fault:
            raise BadSlideError(found.fault)
        basis = json.dumps([found.states, card["encoder"], card["slicing"], is_stated])
        with suppress(InputError):
            if (stored := read_bags(file)).settings.get("basis") == basis:
                return stored
        _log.info("Encoding %s", name)
        bag = encode_scan(name, found.files, slicing, load(), is_stated)
        pictures = work / f"checks/{encode(name)}.jpg", work / "slices" / slide_file(name)
        draw_scan(*pictures, name, found.files, slicing)
        write_bags(file, replace(bag, settings={**bag.settings, "basis": basis}))
        return bag

    def make(bag: Slide) -> None:
        runs = {run.ids[0]: run for run in cut(encoded(scan_of[bag.id]), region)}
        if bag.id not in runs:
            raise BadSlideError(f"it has under half of the {region} slices that make a bag.")
        write_bags(work / "bags" / slide_file(bag.id), runs[bag.id])

    return bags, make
