"""PatchCamelyon as its makers' HDF5 files, as Kaggle's TIFFs, or in folders by part and class."""

import gzip
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from bagbench.cohorts.inventory import LESIONS, Inventory, Slide, Source
from bagbench.cohorts.labels import match_entries, read_labels
from bagbench.cohorts.split_files import PART_OF
from bagbench.cohorts.tiles.compose import bag_labels, require_enough
from bagbench.cohorts.tiles.listing import TILE_SUFFIXES, Listed, list_files
from bagbench.cohorts.tiles.pool import Tile, TileCohort
from bagbench.config.cohorts import PcamCohort
from bagbench.io.errors import InputError, refuse_all, some
from bagbench.tasks.names import class_key

MPP = 0.972

_HDF5 = re.compile(r"(?:.*_)?(train|valid|val|test)_([xy])\.(?:h5|hdf5)(?:\.gz)?", re.IGNORECASE)
_TABLE = "train_labels.csv"
_CLASSES = {"0": 0, "no_tumor": 0, "no_tumor_tissue": 0, "1": 1, "has_tumor_tissue": 1}
_SHARES = {"val": 0.1, "test": 0.2}  # of the training patches, for a part that the copy lacks
_ROWS_TOGETHER = 512


def pcam_cohort(cohort: PcamCohort, pools: dict[object, Any]) -> TileCohort:
    """`pools` keeps what has been listed, since many cohorts of a run may ask for one."""
    root = str(cohort.path)
    if (key := (root, next(iter(cohort.label_tables), None), cohort.borrow_patches)) not in pools:
        pools[key] = _pool(*key)
    tiles, warnings = pools[key]
    require_enough(root, Counter((tile.part, tile.label) for tile in tiles), cohort.compose)
    slides = [
        Slide(bag, bag, label, Source(root), Source(root) if label or tumour else None, part=part)
        for bag, part, tumour, label in sorted(bag_labels(cohort.compose))
    ]
    inventory = Inventory(tuple(slides), task=LESIONS, warnings=(*warnings,))
    return TileCohort(inventory, tiles)


def _pool(root: str, labels: str | None, borrow: bool) -> tuple[list[Tile], list[str]]:
    """The patches, and warnings."""
    problems, warnings = list[str](), list[str]()
    files = list_files(root, (*TILE_SUFFIXES, ".h5", ".hdf5", ".gz", _TABLE))
    pictures = [file for file in files if file.name.suffix.lower() in TILE_SUFFIXES]
    table = next((file.source for file in files if file.name.name.lower() == _TABLE), None)
    if labels:
        table = Source(str(Path(labels).expanduser()))
    if arrays := [file for file in files if _HDF5.fullmatch(file.name.name)]:
        tiles = list(_from_hdf5(root, arrays))
    elif table:
        tiles = _from_table(table, pictures, problems, warnings)
    else:
        tiles = _from_folders(pictures, warnings)
    refuse_all(f"the patches of {root} cannot be read", problems)
    if not tiles:
        raise InputError(
            f"{root}: there are no labelled patches here. Give PatchCamelyon's HDF5 files, "
            f"Kaggle's TIFFs with {_TABLE}, or pictures in folders such as train/0 and train/1."
        )
    present = {tile.part for tile in tiles}
    lacking = {part: share for part, share in _SHARES.items() if part not in present}
    if lacking and not borrow:
        raise InputError(
            f"{root}: this copy has no labelled {' or '.join(lacking)} part. Patches that stood in "
            "for one would share slides with the training patches, which flatters the scores. Give "
            "a copy with PatchCamelyon's three parts, or accept that with `borrow_patches: true`."
        )
    return _with_borrowed(tiles, lacking, warnings) if lacking else tiles, warnings


def _from_hdf5(root: str, arrays: Sequence[Listed]) -> Iterator[Tile]:
    """Of a file and its packed copy, the one that can be read in place counts."""
    found: dict[str, dict[str, Listed]] = defaultdict(dict)
    for file in sorted(arrays, key=lambda file: is_packed(file.source), reverse=True):
        part, kind = _HDF5.findall(file.name.name)[0]
        pair = found[PART_OF[part.lower()]]
        if (other := pair.get(kind.lower())) and not _is_copy(file, other):
            raise InputError(
                f"{other.source} and {file.source} could both be the {part} part's `{kind}`. Move "
                f"one out of {root}."
            )
        pair[kind.lower()] = file
    for part, pair in sorted(found.items()):
        if len(pair) < 2:
            (file,) = pair.values()
            raise InputError(
                f"{file.source}: each part needs an _x file of patches and a _y file of "
                f"labels. Put the other under {root}."
            )
        x, labels = pair["x"], _read_labels(pair["y"].source)
        for row, label in enumerate(labels):
            names = f"{part}/{row}", f"{part}/{row // _ROWS_TOGETHER}"
            yield Tile(*names, x.source, x.checksum, label, part, row, len(labels))


def _is_copy(one: Listed, other: Listed) -> bool:
    gzipped = {f"{one.name.name}.gz", one.name.name.removesuffix(".gz")} - {one.name.name}
    return one.checksum == other.checksum or other.name.name in gzipped


def is_packed(source: Source) -> bool:
    """Whether an HDF5 file must be unpacked to be read at random."""
    return source.member is not None or source.path.lower().endswith(".gz")


def _read_labels(source: Source) -> list[int]:
    import h5py  # slow to import, and only this layout needs it

    try:
        with source.open() as file:
            content = file.read()
        unpacked = gzip.decompress(content) if str(source).lower().endswith(".gz") else content
        with h5py.File(BytesIO(unpacked)) as arrays:
            labels: list[int] = arrays["y"][()].ravel().tolist()
    except (OSError, EOFError, KeyError) as error:
        raise InputError(
            f"{source}: its labels, `y`, cannot be read ({error}). Download it again."
        ) from None
    if not set(labels) <= {0, 1}:
        raise InputError(f"{source}: `y` should hold 0 and 1 alone. Check the file.")
    return list(map(int, labels))


def _from_table(
    table: Source, pictures: Sequence[Listed], problems: list[str], warnings: list[str]
) -> list[Tile]:
    """Kaggle's test pictures have no labels, so they are passed over."""
    by_id = {file.name.stem: file for file in pictures}
    if len({(file.name.stem, file.checksum) for file in pictures}) > len(by_id):
        raise InputError(
            f"{table}: it names patches by their file's name, and some pictures share one. Give a "
            "folder in which each has its own."
        )
    entries = match_entries(read_labels([table], problems).entries, by_id, str(table), problems)
    tiles = []
    for name, entry in sorted(entries.items()):
        if (label := _CLASSES.get(class_key(entry.label))) is None:
            problems.append(f"{table}, row {entry.row}: '{entry.label}' is no label. Write 0 or 1.")
        elif file := by_id.get(name):
            tiles.append(Tile(name, name, file.source, file.checksum, label, _part_of(file)))
    if absent := sorted(entries.keys() - by_id.keys()):
        warnings.append(f"{len(absent)} patches of {table} have no picture: {some(absent)}.")
    return tiles


def _from_folders(pictures: Sequence[Listed], warnings: list[str]) -> list[Tile]:
    tiles, strangers = dict[str, Tile](), []
    for file in pictures:
        classes = (_CLASSES.get(class_key(folder)) for folder in reversed(file.name.parent.parts))
        if (label := next((found for found in classes if found is not None), None)) is None:
            strangers.append(str(file.name))
            continue
        # From the part's folder on, so that a name is the same whatever zip or folder holds it.
        steps = file.name.parts
        starts = [index for index, step in enumerate(steps) if step.lower() in PART_OF] or [0]
        part, name = _part_of(file), "/".join(steps[starts[-1] :])
        if tiles.get(name, file).checksum != file.checksum:
            name = str(file.name)
        tiles.setdefault(name, Tile(name, name, file.source, file.checksum, label, part))
    if strangers:
        warnings.append(
            f"{len(strangers)} pictures lie in no class's folder, such as 0 or 1, and are left "
            f"out: {some(strangers)}."
        )
    return [tiles[name] for name in sorted(tiles)]


def _part_of(file: Listed) -> str:
    named = (PART_OF.get(folder.lower()) for folder in reversed(file.name.parent.parts))
    return next(filter(None, named), "train")


def _with_borrowed(tiles: list[Tile], lacking: dict[str, float], warnings: list[str]) -> list[Tile]:
    """A part that the copy lacks is drawn from the training patches, by a hash of their ids."""
    shares = " and ".join(f"{share:.0%} for {part}" for part, share in lacking.items())
    warnings.append(
        f"this copy has no labelled {' or '.join(lacking)} part, so training patches are set "
        f"aside: {shares}. They share slides with the training patches, which flatters the scores."
    )

    def part_for(tile: Tile) -> str:
        lot = int.from_bytes(hashlib.sha256(ascii(tile.id).encode()).digest()[:4]) / 2**32
        for part, share in lacking.items():
            if (lot := lot - share) < 0:
                return part
        return "train"

    return [tile._replace(part=part_for(tile)) if tile.part == "train" else tile for tile in tiles]
