"""Bags composed from a pool: a square of normal patches, with a block of tumour in half of them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bagbench.cohorts.splits import PARTS
from bagbench.config.compose import Compose
from bagbench.io.errors import InputError, some

_SHUFFLING = 3  # a random stream beside the parts' own


class ComposedBag(NamedTuple):
    id: str
    part: str
    tumour: int  # whether it has a lesion
    label: int  # the same, unless the labels are shuffled


def bag_labels(settings: Compose) -> Iterator[ComposedBag]:
    """Every second bag has a lesion. The control shuffles only training and validation labels."""
    for index, part in enumerate(PARTS):
        labels = tumour = np.arange(getattr(settings, part)) % 2
        if settings.shuffle_labels and part != "test":
            generator = np.random.default_rng([settings.seed, _SHUFFLING, index])
            order = np.lexsort([generator.random(len(tumour)), tumour])
            labels = np.argsort(order) % 2  # by turns within each class, so that none is favoured
        for number, pair in enumerate(zip(tumour.tolist(), labels.tolist(), strict=True)):
            yield ComposedBag(f"{part}_{number:05}", part, *pair)


def require_enough(pool: str, counts: Mapping[tuple[str, int | None], int], of: Compose) -> None:
    """No patch is twice in one bag, so each part needs a bag's worth of both classes."""
    needs = {0: ("normal", of.side**2), 1: ("tumour", of.lesion[1] ** 2)}
    short = [
        f"{part} has {counts.get((part, label), 0)} {name} patches, and a bag needs {needed}"
        for part in PARTS
        for label, (name, needed) in needs.items()
        if counts.get((part, label), 0) < needed
    ]
    if short:
        raise InputError(
            f"{pool}: the pool is too small: {'; '.join(short)}. Add patches, or lower "
            "`compose.side` or `compose.lesion`."
        )


def apart(pool: str, patches: pd.DataFrame, settings: Compose) -> dict[str, str]:
    """Why each patch that repeats another's pixels is left out. The later part keeps its copy."""
    later = patches.sort_values("part", key=lambda parts: -parts.map(PARTS.index), kind="stable")
    kept = later.groupby("pixels")[["patch", "part"]].transform("first")
    copies = later[later["patch"] != kept["patch"]]
    shared = copies[copies["part"] != kept["part"][copies.index]]
    if len(shared) and settings.shared == "refuse":
        pairs = (shared["patch"] + " = " + kept["patch"][shared.index]).tolist()
        raise InputError(
            f"{pool}: {len(shared)} patches lie in two parts of the pool, which would flatter the "
            f"scores: {some(pairs)}. Remove the copies, or set `compose.shared: drop` to keep "
            "each in its later part alone."
        )
    return dict.fromkeys(copies["patch"], "a copy of another")


def compose(pool: str, patches: pd.DataFrame, settings: Compose, step: int) -> pd.DataFrame:
    """`composition.csv`, from the usable patches with their `part` and `label`.

    Each bag has a random stream of its own. So a larger part holds the bags of a smaller one, and
    cohorts that differ in their lesions have the same backgrounds.
    """
    groups = patches.groupby(["part", "label"])["patch"]
    drawn_from: dict[tuple[str, int | None], np.ndarray] = {
        (str(part), int(str(label))): ids.to_numpy() for (part, label), ids in groups
    }
    require_enough(pool, {key: len(ids) for key, ids in drawn_from.items()}, settings)
    side, rows = settings.side, []
    for bag in bag_labels(settings):
        number = int(bag.id.rpartition("_")[2])
        generator = np.random.default_rng([settings.seed, PARTS.index(bag.part), number])
        grid = generator.choice(drawn_from[bag.part, 0], (side, side), replace=False)
        labels = np.zeros((side, side), int)
        if bag.tumour:
            extent = generator.integers(*settings.lesion, endpoint=True)
            top, left = generator.integers(side - extent, size=2, endpoint=True)
            block = np.s_[top : top + extent, left : left + extent]
            grid[block] = generator.choice(drawn_from[bag.part, 1], (extent, extent), replace=False)
            labels[block] = 1
        rows += [
            (bag.id, x * step, y * step, grid[y, x], labels[y, x], bag.part)
            for y, x in np.ndindex(side, side)
        ]
    return pd.DataFrame(rows, columns=["slide_id", "x", "y", "patch", "label", "part"])
