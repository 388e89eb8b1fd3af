"""From a folder of feature files and a table to slide models, without Snakemake."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from bagbench.api import checked, device_named
from bagbench.cohorts.account import judge_bags, usable_slides
from bagbench.cohorts.find import placing_of, take_inventory
from bagbench.cohorts.fold_plan import plan_folds, require_positions, require_positive
from bagbench.cohorts.folds import describe_features, fold_of
from bagbench.cohorts.imported.bags import Placing, import_bag
from bagbench.cohorts.imported.cohort import readers_of
from bagbench.cohorts.inventory import Inventory
from bagbench.cohorts.seen import describe_bags
from bagbench.cohorts.splits import PARTS
from bagbench.cohorts.twins import Twins, as_one_patient, checked_twins
from bagbench.config.cohorts import Cohort
from bagbench.config.registry import FLOOR, require_task
from bagbench.config.slides import Slides
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.names import encode
from bagbench.scoring.inference import infer_slides
from bagbench.scoring.maps import SlideMaps
from bagbench.scoring.new_slides import (
    columns_by_name,
    mismatch,
    remark_on_unit,
    require_like,
    seen_bags,
)
from bagbench.scoring.predictions import for_people
from bagbench.tasks import Task
from bagbench.training import adam
from bagbench.training.fold_bags import SlideBags, stream_for_training
from bagbench.training.history import choose
from bagbench.training.weights import Weights, write_weights

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SlideSet:
    """Slides with their labels. Their features stay on disk."""

    bags: SlideBags = field(repr=False)
    settings: Cohort = field(repr=False)
    inventory: Inventory = field(repr=False)
    features: Mapping[str, Any]  # what made them
    twins: Twins = field(repr=False)
    _folder: object = field(repr=False)  # a temporary one lasts for as long as any part does

    @property
    def slides(self) -> pd.DataFrame:
        return self.bags.slides

    def __len__(self) -> int:
        return len(self.bags.table)

    def split(
        self, fold: int = 0, folds: int | None = None, **split: Any
    ) -> tuple[Self, Self, Self]:
        """The training, validation and test parts of one fold, by patient, as the workflow has it.

        `folds` and `split` are as in the config's `slides`. The protocol supplies the rest.
        """
        given = {"split": split, **({} if folds is None else {"folds": folds})}
        with checked():
            study = Slides.model_validate({"cohorts": [self.settings], "models": [FLOOR], **given})
        planned = plan_folds(study, self.settings, self.inventory)
        if fold not in range(len(planned.recipes)):
            raise InputError(
                f"there is no fold {fold}. Choose from 0 to {len(planned.recipes) - 1}."
            )
        members = as_one_patient(pd.DataFrame(planned.members), self.twins)
        own = members[members["slide_id"].isin(self.slides["slide_id"])]
        parts = fold_of(own, planned.recipes[fold])
        train, val, test = (self[[m.slide_id for m in parts[part]]] for part in PARTS)
        return train, val, test

    def __getitem__(self, ids: Sequence[str]) -> Self:
        """The slides with these ids."""
        if unknown := set(ids) - set(self.slides["slide_id"]):
            raise InputError(f"there is no slide {min(unknown)!r}. Give a list of `slide_id`s.")
        slides = self.slides[self.slides["slide_id"].isin(ids)]
        return replace(self, bags=replace(self.bags, slides=slides))

    def labelled(self) -> SlideBags:
        if self.slides["label"].isna().all():
            raise InputError("these slides have no labels. Give `read_cohort` a table of them.")
        return replace(self.bags, slides=self.slides.dropna(subset="label"))


def read_cohort(
    path: StrPath,
    labels: StrPath | Sequence[StrPath] | None = None,
    *,
    skip_bad_slides: bool = False,
    store: StrPath | None = None,
    **settings: Any,
) -> SlideSet:
    """The feature files under `path`, with a label table or a list of them.

    `settings` are those of a cohort in a config, such as `task`, `columns` and `unit`. The bags are
    written to the folder `store`, or else to a temporary one.
    """
    tables = [labels] if isinstance(labels, str | PathLike) else labels or []
    given = {
        "name": "cohort",
        "source": "features",
        "path": str(path),
        "labels": list(map(str, tables)),
    }
    with checked():
        cohort = Cohort.model_validate(given | settings)
    found = take_inventory(cohort)
    for line in (*found.understood, *found.warnings):
        _log.warning(line)
    temporary = None if store else TemporaryDirectory(prefix="bagbench-")
    folder = Path(temporary.name if temporary else str(store)).expanduser()
    if folder.resolve().is_relative_to(Path(path).expanduser().resolve()):
        raise InputError(
            f"{store} lies among your features, which it could overwrite. Give another."
        )
    files = {slide.id: folder / f"{encode(slide.id)}.parquet" for slide in found.slides}
    for slide, read in readers_of(cohort, found).items():
        import_bag(files[slide], slide, read, Placing(**placing_of(found.by_id[slide], cohort)))
    known = [(s.id, s.case_id, *map(partial(getattr, s), found.task.columns)) for s in found.slides]
    table = pd.DataFrame(known, columns=["slide_id", "case_id", *found.task.columns])
    judged = table.astype(found.task.columns).merge(judge_bags(files))
    good = usable_slides(judged, skip_bad_slides, path, labelled=False)
    twins = checked_twins(good, files, path)
    bags = SlideBags(as_one_patient(good[list(table)], twins), folder, found.task, cohort.unit)
    return SlideSet(bags, cohort, found, describe_features(good, files), twins, temporary)


@dataclass(frozen=True, eq=False)
class SlideModel:
    """The epoch and grid cell that validation chose. `history` has every epoch of every cell."""

    weights: Weights = field(repr=False)
    history: pd.DataFrame = field(repr=False)
    device: torch.device
    _trained_on: SlideSet = field(repr=False)  # with the validation slides; no file holds them

    @property
    def finding(self) -> str:
        """What a model that fits itself found, in words."""
        return str(self.weights.details.get("finding", ""))

    def predict(self, slides: SlideSet) -> pd.DataFrame:
        """A row for each bag, as in a new cohort's `predictions.csv`."""
        bags, votes, _ = self._infer(slides)
        task = self.weights.task
        table = bags.table.assign(**{c: bags.table.get(c) for c in task.columns})
        table = table.assign(in_training=self._seen(slides, bags), **task.answers(votes))
        return for_people(table, task).reset_index(drop=True)

    def score(self, slides: SlideSet) -> dict[str, float]:
        """The task's metrics, on the slides that have a label.

        Those that the model has seen are left out, unless that is all of them.
        """
        task, theirs = self.weights.task, slides.bags.task
        if not _can_recode(theirs, task):
            raise InputError(
                f"the model is for {task.kind} {task.names}, and these labels are for "
                f"{theirs.kind} {theirs.names}. Read both with the same labels."
            )
        bags, votes, _ = self._infer(replace(slides, bags=slides.labelled()))
        seen = self._seen(slides, bags)
        if seen.all():
            _log.warning("The model has seen all these bags or their patients: this is no test.")
        elif seen.any():
            _log.warning("%d bags are left out, as they or their patients trained it.", seen.sum())
        used = ~seen | seen.all()
        labels, votes = task.labels(bags.table)[used], votes[used]
        return {name: float(m.function(labels, votes[..., 0])) for name, m in task.metrics.items()}

    def patch_scores(self, slides: SlideSet) -> pd.DataFrame:
        """A row for each patch, in its file's order, with its position and the model's maps."""
        frames = []
        for slide, maps in self._infer(slides)[2].items():
            if not maps.values:
                raise InputError(f"{self.weights.spec.name} scores no patch. Fit another model.")
            places = (
                {} if maps.positions is None else dict(zip("xy", maps.positions.T, strict=True))
            )
            rows = np.arange(len(next(iter(maps.values.values()))))
            frames.append(pd.DataFrame({"slide_id": slide, "patch": rows, **places, **maps.values}))
        return pd.concat(frames, ignore_index=True)

    def save(self, path: StrPath) -> None:
        """As a weights file, which `load_model` reads."""
        write_weights(path, self.weights)

    def _seen(self, slides: SlideSet, bags: SlideBags) -> Any:
        columns = columns_by_name(self.weights.details["features"], slides.features)
        return seen_bags([self.weights], self._trained_on.bags, bags, columns)

    def _infer(self, slides: SlideSet) -> tuple[SlideBags, Any, dict[str, SlideMaps]]:
        _require_slides(slides)
        trained = self.weights.details["features"]
        require_positions([self.weights.spec.name], "given", slides.inventory)
        if cause := mismatch(trained, slides.features):
            raise InputError(f"the model cannot predict these slides: {cause}")
        task, theirs, table = self.weights.task, slides.bags.task, slides.slides
        if not _can_recode(theirs, task):
            table = table.drop(columns=list(theirs.columns))
        elif task.has_classes:
            codes = dict(enumerate(map(task.names.index, theirs.names)))
            table = table.assign(label=table["label"].map(codes).astype("Int64"))
        unit = self.weights.details["unit"]
        remark_on_unit(unit, slides.bags.unit, table)
        bags = replace(slides.bags, slides=table, known_task=task, unit=unit)
        columns = columns_by_name(trained, slides.features)
        is_new = slides.inventory is not self._trained_on.inventory
        if is_new and not slides.settings.allow_unlike_features:
            require_like(self.weights, bags, columns, "the model cannot predict this cohort")
        return bags, *infer_slides([self.weights], bags, self.device, columns)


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
) -> SlideModel:
    """Train a model by the slide study's protocol.

    `settings` (`epochs`, `grid`, `standardise`, ...) are as in the config's `slides` section. The
    `protocol`, which is the cohort's unless it is given, supplies those that are left out.
    """
    _require_slides(train, val)
    if train.inventory is not val.inventory:
        raise InputError(
            "`train` and `val` are of two cohorts. Take both from one, as `split` does."
        )
    with checked():
        own = {"models": [model], "options": dict(options or {})}
        overrides = [*settings.get("overrides", ()), own]
        cohort = train.settings
        if protocol:
            cohort = Cohort.model_validate(
                cohort.model_dump(exclude_unset=True) | {"protocol": protocol}
            )
        given = {"cohorts": [cohort], "models": [model], "overrides": overrides}
        study = Slides.model_validate(settings | given).of(cohort)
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
    sources = stream_for_training(parts, place, study.cache_gb * 1e9)
    result = adam.fit(training.spec, *sources, training.cells, training.protocol, seed, task=task)
    cell = choose(result.history, result.criterion, training.cells[0])["cell"]
    both = pd.concat([part.slides for part in parts]).drop_duplicates("slide_id")
    seen = replace(train, bags=replace(train.bags, slides=both))
    moments, digests = describe_bags({slide: seen.bags.path(slide) for slide in both["slide_id"]})
    details = {
        **result.weights.details,
        "features": train.features,
        "unit": train.bags.unit,
        "moments": moments,
        "digests": sorted(set().union(*digests.values())),
    }
    weights = replace(result.weights, states={cell: result.weights.states[cell]}, details=details)
    return SlideModel(weights, result.history, place, seen)


def _can_recode(theirs: Task, ours: Task) -> bool:
    """Whether labels that were read for one task can be said in the terms of the other."""
    return theirs.kind == ours.kind and set(theirs.names) <= set(ours.names)


def _require_slides(*given: object) -> None:
    for slides in given:
        if not isinstance(slides, SlideSet) or not len(slides):
            raise InputError(
                f"this takes slides from `bagbench.read_cohort`, and was given "
                f"{'none' if isinstance(slides, SlideSet) else f'a {type(slides).__name__}'}."
            )
