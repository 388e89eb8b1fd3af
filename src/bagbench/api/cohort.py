"""A folder of feature files and a table of labels, read and split as the workflow does it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas as pd

from bagbench.api.arguments import checked
from bagbench.cohorts.find import placing_of, take_inventory
from bagbench.cohorts.fold_plan import plan_folds
from bagbench.cohorts.folds import describe_features, fold_of
from bagbench.cohorts.imported.bags import Placing, import_bag
from bagbench.cohorts.imported.cohort import readers_of
from bagbench.cohorts.inventory import Inventory
from bagbench.cohorts.quality import judge_bags, usable_slides
from bagbench.cohorts.splits import PARTS
from bagbench.cohorts.twins import Twins, as_one_patient, checked_twins
from bagbench.config.cohorts import Cohort, parse_cohort
from bagbench.config.registry import FLOOR
from bagbench.config.slides import Slides
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError
from bagbench.io.names import slide_file
from bagbench.training.fold_bags import SlideBags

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
        cohort = parse_cohort(given | settings)
    if cohort.source != "features":
        raise InputError("`read_cohort` reads features. Remove `source`.")
    found = take_inventory(cohort)
    for line in (*found.interpretation, *found.warnings):
        _log.warning(line)
    temporary = None if store else TemporaryDirectory(prefix="bagbench-")
    folder = Path(temporary.name if temporary else str(store)).expanduser()
    if folder.resolve().is_relative_to(Path(path).expanduser().resolve()):
        raise InputError(
            f"{store} lies among your features, which it could overwrite. Give another."
        )
    files = {slide.id: folder / slide_file(slide.id) for slide in found.slides}
    for slide, read in readers_of(cohort, found).items():
        import_bag(files[slide], slide, read, Placing(**placing_of(found.by_id[slide], cohort)))
    known = [(s.id, s.case_id, *map(partial(getattr, s), found.task.columns)) for s in found.slides]
    table = pd.DataFrame(known, columns=["slide_id", "case_id", *found.task.columns])
    judged = table.astype(found.task.columns).merge(judge_bags(files))
    good = usable_slides(judged, skip_bad_slides, path, labelled=False)
    twins = checked_twins(good, files, path)
    bags = SlideBags(as_one_patient(good[list(table)], twins), folder, found.task, cohort.unit)
    return SlideSet(bags, cohort, found, describe_features(good, files), twins, temporary)


def require_slides(*given: object) -> None:
    for slides in given:
        if not isinstance(slides, SlideSet) or not len(slides):
            raise InputError(
                f"this takes slides from `bagbench.read_cohort`, and was given "
                f"{'none' if isinstance(slides, SlideSet) else f'a {type(slides).__name__}'}. "
                "For `Bags`, use `bagbench.fit` and `bagbench.predict`."
            )
