"""Whether costly outputs of an earlier release are what their jobs would make today.

The first release's records have no key, so its checks read the settings from the stored file
itself. Where the output was wrong, a check answers with the reason.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from bagbench.cohorts.files import suffix_of
from bagbench.cohorts.inventory import Source
from bagbench.config.cards import card_named
from bagbench.config.encoding import Encoder
from bagbench.config.root import Config
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.io.text import decode

Record = Mapping[str, Any] | None


def encoder(path: str, settings: Encoder, record: Record) -> bool | str:
    """Local weights were not checked for extra keys, so they are loaded once more."""
    from bagbench.wsi.stored_encoder import is_cut, read_about

    about, cut = read_about(path), is_cut(settings.name, settings.truncate)
    plain = not (settings.options or settings.mean or settings.pool)
    if not (record and plain and (about["name"], about["truncate"]) == (settings.name, cut)):
        return False
    if card_named(settings.name):
        return "the first release did not build that encoder as its makers say to"
    if settings.weights:
        from bagbench.wsi.weights import gather

        try:
            gather(settings)
        except InputError as error:
            raise InputError(
                f"{error} The bags that the first release made with them are wrong."
            ) from None
    return True


def slide_bag(
    path: str, encoder: str, image: str | None, params: Mapping[str, Any], record: Record
) -> bool | str:
    from bagbench.bags.store import read_header
    from bagbench.wsi.faults import BadSlideError
    from bagbench.wsi.reader import SlideReader
    from bagbench.wsi.stored_encoder import identity_of, read_about

    header, about, mpp = read_header(path), read_about(encoder), params["mpp"]
    if not record or "reason" in (
        made := header.settings
    ):  # a bad slide costs nothing to try again
        return False
    if image and Path(image).exists():
        with suppress(BadSlideError), SlideReader(image) as slide:
            if not mpp and slide.mpp not in (None, made["mpp"]):
                return "the scale that its file states differs from the one that was taken"
            if slide.aspect != 1:
                return "the first release took its oblong pixels for square ones"
            if slide.is_uneven(header.step or 1, about["input_size"] or made["tiling"]["size"]):
                return "the first release blurred its patches, by reading between a level's pixels"
            mpp = mpp or slide.mpp or params["fallback_mpp"]
    wanted = identity_of(about), params["tiling"], mpp or made["mpp"]
    return bool((made["encoder"], made["tiling"], made["mpp"]) == wanted)


def imported_bag(
    path: str, files: Sequence[str], placing: Mapping[str, Any], record: Record
) -> bool | str:
    """`files` are the features, and their positions if those have a file of their own."""
    from bagbench.bags.store import read_bags
    from bagbench.cohorts.imported.arrays import has_been_misread
    from bagbench.cohorts.imported.bags import infer_step

    if not record or placing["side"] or not len(bag := read_bags(path, features=False)):
        return False
    if has_been_misread(*files):
        return "the first release overlooked what its file says of the patches' positions"
    return bag.positions is None or bag.step == (placing["step"] or infer_step(bag.positions))


def patch_labels(
    outline: Source, image: str | None, groups: Mapping[str, str], _: Record
) -> bool | str:
    """They are always made again, which is quick. This only tells where that corrects them."""
    from bagbench.wsi.reader import origin_of

    with outline.open() as file:
        text = decode(file.read()) if suffix_of(outline) != ".npy" else ""
    faults = {
        "took splines for polygons": '"Spline"' in text,
        "dropped closed lines": "LineString" in text,
        "cut out shapes that are in no group": 'PartOfGroup="None"' in text
        and "none" not in map(str.lower, groups),
        "did not count QuPath's outlines from the scanned area": text.lstrip()[:1] in ("{", "[")
        and any(origin_of(image)),
    }
    return next((f"the first release {what}" for what, found in faults.items() if found), False)


def without_twins(
    folder: str, known: Mapping[str, object], composed: bool
) -> Literal[True] | str | None:
    """The second release did not look for equal bags, which matters where what is `known` differs.

    That is each slide's patient, group and label. Deleted bags are checked on their return.
    """
    from bagbench.cohorts.account import judge_bags
    from bagbench.cohorts.twins import find_twins

    if composed:
        return True
    files = {slide: Path(folder, "bags", f"{encode(slide)}.parquet") for slide in known}
    if not all(map(Path.exists, files.values())):
        return None
    sound = judge_bags(files).query("status == 'ok'")["slide_id"]
    twins = find_twins({slide: files[slide] for slide in sound})
    if any(len({known[slide] for slide in same}) > 1 for same in twins):
        return "the last release took slides with equal features for different patients"
    return True


def last_finished(root: str) -> tuple[Config | None, Mapping[str, str]]:
    """The settings and the files' digests of the last run that finished in this folder."""
    with suppress(OSError, ValueError, ValidationError, InputError):
        made = json.loads(Path(root, "provenance.json").read_bytes())
        return Config.model_validate(made["settings"]), made["files"]
    return None, {}
