"""Trains a model by either study's protocol."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bagbench.api.arguments import checked, device_named, load_bags
from bagbench.api.cohort import SlideSet, require_slides
from bagbench.api.model import Model
from bagbench.bags.store import Bags, labels_of, require_bags
from bagbench.cohorts.fold_plan import require_positions, require_positive
from bagbench.cohorts.seen import describe_bags, training_details
from bagbench.config import slides
from bagbench.config.cohorts import parse_cohort
from bagbench.config.registry import entry, require_task
from bagbench.config.synthetic import Comparison, Override, Sgd
from bagbench.io.errors import InputError, suggest
from bagbench.tasks import KINDS, TWO_CLASSES, Task
from bagbench.training import adam, sgd
from bagbench.training.cache import keep_bags
from bagbench.training.memory import fair_share

_log = logging.getLogger(__name__)


def fit(
    model: str,
    train: Bags,
    val: Bags,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    task: str | None = None,
    groups: ArrayLike | None = None,
    **protocol: Any,
) -> Model:
    """Train a model over a grid by the protocol of Harvey et al.

    `grid`, `options` and `protocol` (`epochs`, `steps`, `batch_size`, ...) are as in the config's
    `synthetic` section, with the published values as defaults. `grid` may also list values of
    options. The result is the cell that is best on `val`, with the `history` of all.

    Models that fit themselves also take a `task`: `classes` for labels 0, 1, ..., `regression`, or
    `survival` for rows of a time and 1 for the event. `groups` has each training bag's patient,
    and then, if they are known, each validation bag's.
    """
    with checked():
        given = Override(models=[model], options=dict(options or {}), grid=dict(grid or {}))
        training, settings = Comparison(overrides=[given]).training(model), Sgd(**protocol)
    require_bags(train)
    require_bags(val)
    kind = _task(task, {"training": labels_of(train), "validation": labels_of(val)})
    width = train.features.shape[1]
    first, second = load_bags(train, model, width, device), load_bags(val, model, width, device)
    if kind.has_classes:
        first, second = (replace(s, labels=labels_of(s).astype(int)) for s in (first, second))
    if groups is not None:
        if np.shape(groups) not in ((len(train),), (len(train) + len(val),)):
            raise InputError(
                f"`groups` needs a value for each of the {len(train)} training bags, which those "
                f"of the {len(val)} validation bags may follow."
            )
        own, more = np.split(np.asarray(groups, str), [len(train)])
        first, second = (
            replace(first, groups=own),
            replace(second, groups=more if more.size else None),
        )
    require_task([model], kind, "this task")
    if not (kind.has_negatives or entry(model).fits_itself):
        raise InputError(
            f"`fit` trains {model} on two classes only. Use `fit_slides`, or the model `auto`."
        )
    result = sgd.fit(training.spec, first, second, training.cells, settings, seed, task=kind)
    return Model.best_of(result)


def _task(name: str | None, parts: Mapping[str, NDArray[Any]]) -> Task:
    """The task of that name, if each part's labels suit it."""
    if name is not None and name not in KINDS:
        raise InputError(f"there is no task '{name}'. {suggest(name, KINDS)}")
    task = KINDS[name].of(parts["training"]) if name else TWO_CLASSES
    for part, labels in parts.items():
        if need := task.unmet(labels):
            other = "" if name else " For other labels, name their `task`."
            raise InputError(f"the {part} bags need {need}.{other}")
    return task


def fit_slides(
    model: str,
    train: SlideSet,
    val: SlideSet,
    *,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    protocol: str | None = None,
    **settings: Any,
) -> Model:
    """Train a model by the slide study's protocol.

    `settings` (`epochs`, `grid`, `standardise`, ...) are as in the config's `slides` section. The
    `protocol`, which is the cohort's unless it is given, supplies those that are left out. `grid`
    may also list values of options.
    """
    require_slides(train, val)
    if train.inventory is not val.inventory:
        raise InputError(
            "`train` and `val` are of two cohorts. Take both from one, as `split` does."
        )
    with checked():
        own = slides.Override(
            models=[model], options=dict(options or {}), grid=settings.pop("grid", None)
        )
        overrides = [*settings.get("overrides", ()), own]
        cohort = train.settings
        if protocol:
            cohort = parse_cohort(cohort.model_dump(exclude_unset=True) | {"protocol": protocol})
        given = {"cohorts": [cohort], "models": [model], "overrides": overrides}
        study = slides.Slides.model_validate(settings | given).of(cohort)
    training, task, place = study.training(model), train.bags.task, device_named(device)
    require_task([model], task, "this cohort")
    require_positions([model], "given", train.inventory)
    require_positive([model], train.inventory)
    parts = train.labelled(), val.labelled()
    for name, part in zip(("train", "val"), parts, strict=True):
        for label in set(task.required) - set(part.slides["label"]):
            raise InputError(f"`{name}` has no '{task.names[label]}' slide. Add some.")
    if shared := set(train.slides["case_id"]) & set(val.slides["case_id"]):
        _log.warning("%d patients are in both `train` and `val`.", len(shared))
    sources = parts[0].stream(place), parts[1].stream(place)
    keep_bags(training.spec, *sources, training.protocol, task, fair_share(place), study.cache_gb)
    result = adam.fit(training.spec, *sources, training.cells, training.protocol, seed, task=task)
    both = pd.concat([part.slides for part in parts]).drop_duplicates("slide_id")
    seen = replace(train, bags=replace(train.bags, slides=both))
    described = describe_bags({slide: seen.bags.path(slide) for slide in both["slide_id"]})
    details = {
        **result.weights.details,
        "features": train.features,
        "unit": train.bags.unit,
        **training_details(described, both, train.bags.unit),
    }
    result = replace(result, weights=replace(result.weights, details=details))
    return Model.best_of(result, seen).to(place)
