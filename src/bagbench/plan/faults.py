"""Every fault of a config and of its tables, so that one run tells them all."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from pydantic import ValidationError

from bagbench.cohorts.find import shared_inventory, take_inventory
from bagbench.cohorts.fold_plan import plan_folds
from bagbench.cohorts.split_files import read_splits
from bagbench.config.cohorts import CamelyonCohort, Cohort, parse_cohort
from bagbench.config.inputs import inherited
from bagbench.config.root import Config
from bagbench.io.errors import InputError
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.features import FeatureJobs


def all_faults(first: InputError, values: Mapping[str, Any]) -> str:
    """`first` stopped the planning. Whatever else can be checked without it is checked now."""
    messages = [str(first)]
    for check in _checks(values):
        try:
            check()
        except InputError as error:
            if all(str(error) not in message for message in messages):
                messages.append(str(error))
    return "\n".join(f"Error: {message}" for message in messages)


def _checks(values: Mapping[str, Any]) -> Iterator[Callable[[], object]]:
    if isinstance(board := values.get("leaderboard"), Mapping) and board.get("rivals"):
        return  # cohorts without their files are skipped then, and are no faults
    try:
        settings = Config.model_validate(dict(values))
    except ValidationError:
        cohorts = _sound_cohorts(values)
        owners = {cohort.name: cohort for cohort in cohorts if not cohort.bags_of}
        found = cache(lambda name: take_inventory(owners[name]))

        def read(cohort: Cohort) -> None:
            if (name := cohort.bags_of or cohort.name) in owners:
                inventory = found(name)
                if cohort.bags_of:
                    shared_inventory(cohort, owners[name], inventory)

        yield from (partial(read, cohort) for cohort in cohorts)
    else:
        if not (study := settings.slides) or settings.redraw:
            return
        files = Cohorts(study, f"results/{settings.name}")
        cohorts, jobs = list(files.available.values()), FeatureJobs(files, gpu=False)

        def check(cohort: Cohort) -> None:
            if (found := files.inventory(cohort.name)).labelled:
                plan_folds(study, cohort, found)

        yield from (partial(check, cohort) for cohort in cohorts)
        yield from (partial(jobs.weights_for, c.name) for c in cohorts if c.has_pictures)
    yield from (partial(read_splits, cohort.splits) for cohort in cohorts if cohort.splits)


def _sound_cohorts(values: Mapping[str, Any]) -> list[Cohort]:
    found, written = [], []
    with suppress(KeyError, TypeError, ValueError):
        written = list(inherited(values["slides"]["cohorts"]))
    for cohort in written:
        with suppress(TypeError, ValueError):
            found.append(parse_cohort(cohort))
    return [c for c in found if c.path and not (isinstance(c, CamelyonCohort) and c.download)]
