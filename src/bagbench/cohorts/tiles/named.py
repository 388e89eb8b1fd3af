"""Slides that come as tiles, each named by its slide and position. Regions of them may be bags."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bagbench.cohorts.imported.bags import infer_step
from bagbench.cohorts.inventory import Slide, Source
from bagbench.cohorts.labels import Entry, Labels
from bagbench.cohorts.own import own_inventory
from bagbench.cohorts.positive import with_positive
from bagbench.cohorts.tiles.listing import TILE_SUFFIXES, list_files, read_tile
from bagbench.cohorts.tiles.names import Named, parse_names, with_table
from bagbench.cohorts.tiles.pool import Place, Tile, TileCohort
from bagbench.config.cohorts import PatchesCohort
from bagbench.io.errors import InputError, some
from bagbench.io.sources import opening, remembered
from bagbench.tasks.base import LabelSpec
from bagbench.tasks.classes import TwoClasses
from bagbench.tasks.names import ClassMapping, class_key, positive_of, sort_into_classes

_FEW_TILES = 10  # too few to tell their own step
_SPARSE = "in a region under half full"


def named_cohort(cohort: PatchesCohort, problems: list[str]) -> TileCohort:
    root, left_out = str(cohort.path), dict[str, str]()
    tiles = parse_names(root, list_files(root, TILE_SUFFIXES), cohort.pattern, left_out, problems)
    tiles, entries = with_table(cohort, tiles, problems)
    of_slides = _choosing_among(cohort, [e.label for e in entries], [t.label for t in tiles])
    found = own_inventory(
        of_slides, {tile.slide: [Source(root)] for tile in tiles}, Labels(entries), problems
    )
    classes = _tile_classes(cohort, tiles, entries, problems)
    if cohort.region and found.labelled and not classes:
        problems.append(
            f"{cohort.labels}: it labels whole slides, which does not say what a region holds. "
            "Label the tiles, in their names or in this table, or remove `region`."
        )
    left_out |= _faults(tiles)

    def label_of(tile: Named) -> int | None:
        return classes.index.get(tile.label) if classes else None

    if not cohort.region:
        marked = {tile.slide for tile in tiles if label_of(tile)}
        found = with_positive(of_slides, found, lambda slide: slide.id in marked, problems)
    by_slide = defaultdict(list)
    for tile in sorted(tiles, key=lambda tile: (tile.y, tile.x)):
        by_slide[tile.slide].append(tile)
    steps, bags, places, spoiled = _steps(by_slide, cohort.patch_step), [], [], []
    for slide in found.slides:
        lost = [left_out.get(str(tile.file.name)) for tile in by_slide[slide.id]]
        if all(lost):
            label = _bag(slide, "", list(map(label_of, by_slide[slide.id])), 0, False).label
            fault = f"all its tiles are {' or '.join(sorted(map(str, set(lost))))}. Cut it again."
            spoiled.append(replace(slide, file=None, label=label, fault=fault))
        for name, members in _regions(slide.id, by_slide[slide.id], steps[slide.id], cohort.region):
            usable = [tile for tile in members if str(tile.file.name) not in left_out]
            if len(usable) < (cohort.region or 1) ** 2 / 2:
                left_out |= {str(tile.file.name): _SPARSE for tile in usable}
                continue
            # A whole slide has tumour even if its only such tile is damaged.
            labels = [label_of(tile) for tile in (usable if cohort.region else members)]
            bags.append(_bag(slide, name, labels, len(members) - len(usable), bool(cohort.region)))
            places += [Place(name, t.x, t.y, t.id, label_of(t), steps[slide.id]) for t in usable]
    if not bags:
        raise InputError(
            f"{root}: no bag is left, as these tiles are left out: {_counted(left_out)}. Check "
            "the files, or lower `region`."
        )

    warnings = list(found.warnings)
    if left_out:
        warnings.append(f"tiles left out: {_counted(left_out)}. Its left_out.csv lists them.")
    if spoiled:
        warnings.append(f"these slides have no usable tile: {some([s.id for s in spoiled])}.")
    if cohort.region and found.labelled:
        warnings.append(f"regions take their tiles' labels, and not those of {cohort.labels}.")
    by_tiles = cohort.region or not found.labelled
    inventory = replace(
        found,
        slides=tuple(sorted(bags, key=lambda bag: bag.id)),
        missing=(*found.missing, *spoiled),
        task=TwoClasses(classes.names) if classes and by_tiles else found.task,
        warnings=tuple(warnings),
    )
    # Sparse regions' tiles are encoded too, so that any `region` shares the same features.
    sound = (tile for tile in tiles if left_out.get(str(tile.file.name), _SPARSE) == _SPARSE)
    pool = [Tile(tile.id, tile.slide, tile.file.source, tile.file.checksum) for tile in sound]
    return TileCohort(inventory, pool, places, sorted(left_out.items()))


def _choosing_among(
    cohort: PatchesCohort, labels: Sequence[str], others: Sequence[str]
) -> PatchesCohort:
    """Where slides and tiles both have labels, `positive` and `negative` may mean either."""
    theirs = set(map(class_key, set(others))) - set(map(class_key, set(labels)))
    own = {
        key: [name for name in getattr(cohort, key) if class_key(name) not in theirs]
        for key in ("positive", "negative")
    }
    return cohort.model_copy(update=own)


def _tile_classes(
    cohort: PatchesCohort, tiles: Sequence[Named], entries: Sequence[Entry], problems: list[str]
) -> ClassMapping | None:
    written = {tile.label: f"as in {tile.file.name}" for tile in reversed(tiles) if tile.label}
    if not written:
        return None
    own = _choosing_among(cohort, list(written), [entry.label for entry in entries])
    found = sort_into_classes(written, LabelSpec(str(cohort.path), {}, own.positive, own.negative))
    if not (own.positive or own.negative or positive_of(*found.names)):
        problems.append(
            f"{cohort.path}: the tiles are '{found.names[0]}' or '{found.names[1]}', and nothing "
            "says which of them is to be found. List it under the cohort's `positive`."
        )
    return found


def _faults(tiles: Sequence[Named]) -> dict[str, str]:
    def measure() -> list[tuple[int, int] | None]:
        with opening() as opener:
            pictures = (read_tile(tile.file.source, opener) for tile in tiles)
            return [picture.size if picture else None for picture in pictures]

    sizes = [size and tuple(size) for size in remembered([t.file.checksum for t in tiles], measure)]
    faults = size_faults(sizes)
    return {str(tile.file.name): fault for tile, fault in zip(tiles, faults, strict=True) if fault}


def size_faults(sizes: Sequence[tuple[int, int] | None]) -> list[str]:
    """What is wrong with each tile, if anything: no size, or another than most have."""
    usual = next(iter(Counter(filter(None, sizes)).most_common(1)), ((0, 0), 0))[0]

    def fault(size: tuple[int, int]) -> str:
        return "undersized" if size[0] < usual[0] or size[1] < usual[1] else "oversized"

    return ["damaged" if not size else "" if size == usual else fault(size) for size in sizes]


def _steps(by_slide: Mapping[str, Sequence[Named]], stated: int | None) -> dict[str, float]:
    """The distance between neighbouring tiles in each slide. A sparse slide gets the usual one."""
    places = {name: np.array([(t.x, t.y) for t in tiles]) for name, tiles in by_slide.items()}
    own = {name: stated or infer_step(corners) for name, corners in places.items()}
    votes = Counter(own[name] for name, tiles in by_slide.items() for _ in tiles if own[name])
    usual = next(iter(votes.most_common(1)), (1, 0))[0] or 1

    def step_of(name: str) -> float:
        offsets, step = places[name] - places[name][0], own[name] or usual
        doubtful = len(offsets) < _FEW_TILES or (offsets % step).any()
        return float(usual if doubtful and not (offsets % usual).any() else step)

    return {name: step_of(name) for name in places}


def _regions(
    slide: str, tiles: Sequence[Named], step: float, side: int | None
) -> Iterator[tuple[str, list[Named]]]:
    regions = defaultdict(list)
    for tile in tiles:
        row, column = (int(place // (step * (side or 1))) for place in (tile.y, tile.x))
        regions[f"{slide}_r{row}_c{column}" if side else slide].append(tile)
    yield from regions.items()


def _bag(slide: Slide, name: str, labels: Sequence[int | None], lost: int, region: bool) -> Slide:
    by_tiles = 1 if 1 in labels else None if None in labels else 0
    label = by_tiles if region or slide.label is None else slide.label
    outlined = None not in labels and (by_tiles or label)
    notes = [slide.note, f"{lost} of its tiles left out" if lost else ""]
    return replace(
        slide,
        id=name,
        label=label,
        outline=slide.file if outlined else None,
        note="; ".join(filter(None, notes)),
    )


def _counted(left_out: Mapping[str, str]) -> str:
    return ", ".join(f"{count} {why}" for why, count in Counter(left_out.values()).most_common())
