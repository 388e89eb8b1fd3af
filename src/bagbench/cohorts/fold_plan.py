"""A cohort's folds, tried out before any job runs so that a bad split is refused at once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bagbench.cohorts.inventory import Inventory
from bagbench.cohorts.split_files import UserSplit, read_splits
from bagbench.cohorts.splits import PARTS, Member, Recipe, count_groups, shared_groups
from bagbench.config.cohorts import Cohort
from bagbench.config.registry import READ_ORDER, entry, model_of, require_task
from bagbench.config.slides import Slides
from bagbench.io.errors import InputError, gathering


@dataclass(frozen=True)
class Folds:
    members: list[Member]
    recipes: list[Recipe]
    description: str  # for tables
    resampled: str  # what intervals resample: the groups, but never a part of a patient
    sizes: list[int]  # those of the learning curve for which every fold has enough patients


def plan_folds(study: Slides, cohort: Cohort, inventory: Inventory) -> Folds:
    if not inventory.labelled:
        raise InputError(f"the cohort '{cohort.name}' has no labelled slide. Check its `labels`.")
    study = study.of(cohort)
    problems: list[str] = []
    with gathering(f"the cohort '{cohort.name}' cannot be studied", problems):
        problems += _unfit_models(study, cohort, inventory)
        return _folds(study, cohort, inventory)


def _unfit_models(study: Slides, cohort: Cohort, inventory: Inventory) -> Iterator[str]:
    name, listing = f"the cohort '{cohort.name}'", cohort.setting("models")
    for check in (
        partial(require_positions, study.models, cohort.name, inventory, listing),
        partial(require_positive, study.models, inventory),
        partial(require_task, study.models, inventory.task, name),
    ):
        try:
            check()
        except InputError as error:
            yield str(error)
    told = [model for model in study.models if entry(model).told_patch_labels]
    if told and not any(slide.outline for slide in inventory.labelled):
        yield (
            f"{name} has no patch labels, which {told[0]} is to be told. Give it `annotations` or "
            f"labelled tiles, or leave that out of {listing}."
        )
    if cohort.paper_exhibits and not (inventory.task.has_negatives and cohort.unit == "slide"):
        yield "the paper's exhibits are of slides in two classes. Remove `paper_exhibits`."


def _folds(study: Slides, cohort: Cohort, inventory: Inventory) -> Folds:
    groups, split = inventory.groups(cohort.group_by), study.split
    members = [
        Member(s.id, s.case_id, groups[s.id], s.label or 0, s.part, s.time)
        for s in inventory.labelled
    ]
    _check_patients(members, cohort)
    by = "patient" if inventory.has_patients else "slide"
    by = {"case_id": by, "slide_id": "slide"}.get(cohort.group_by, cohort.group_by)
    unit = f"{by}s" if by in ("patient", "slide") else f"groups of {by}"
    shared: dict[str, Any] = {"unit": unit, "task": inventory.task}
    shared["folds_setting"] = cohort.setting("folds")
    shared["ignores_names"] = not cohort.is_published
    is_counted = cohort.is_published or "folds" in study.model_fields_set

    remarks = []
    # Files that are a split's parts name no patients, so any other split could divide one.
    is_set = "kind" in split.model_fields_set or cohort.is_published
    has_parts = inventory.is_split and not (cohort.splits or (is_set and split.kind != "official"))
    if cohort.source == "pcam" or has_parts:
        parts = {part: [m.slide_id for m in members if m.official == part] for part in PARTS}
        recipes = [Recipe(cohort.name, split, 0, given=parts, **shared)]
        kind = "official" if has_parts else "composed bags, from a pool of patches for each part"
    elif cohort.splits:
        files = read_splits(cohort.splits, inventory.slides + inventory.missing + inventory.idle)
        files = files[: study.folds if is_counted else None]
        if untested := [file for file in files if not file["test"]]:
            remarks.append("their val part is the test part")
        for file in untested:
            file["val"], file["test"] = [], file["val"]
        remarks += _check_listed(files, cohort, inventory, split.missing)
        given = [{part: sorted(file[part]) for part in PARTS} for file in files]
        recipes = [Recipe(cohort.name, split, i, given=g, **shared) for i, g in enumerate(given)]
        kind = f"{len(files)} given splits" if len(files) > 1 else "1 given split"
    else:
        if split.kind == "kfold" and study.folds < 2:
            raise InputError(f"k-fold needs at least 2 folds. Raise {cohort.setting('folds')}.")
        k = study.folds if split.kind == "kfold" else None
        if k and not is_counted:  # each fold tests a group of the rarest class
            k = max(len(PARTS), min(k, *count_groups(members, inventory.task).values()))
        recipes = [Recipe(cohort.name, split, i, k, **shared) for i in range(k or study.folds)]
        draws = f"{study.folds} draws" if study.folds > 1 else "1 draw"
        kind = {"draws": draws, "kfold": f"{k}-fold", "official": f"official, {draws}"}[split.kind]

    remarks += _check_overlap(recipes, members, cohort)
    training = [recipe.fold(members)["train"] for recipe in recipes]
    fewest = min(len({member.case_id for member in train}) for train in training)
    sizes = sorted(size for size in study.sizes if size < fewest)
    for recipe, train in zip(recipes, training, strict=True):
        for size in sizes[:1]:
            recipe.subset(train, size)
    if cohort.source != "pcam":
        kind += f" by {by}"
    resampled = "patients" if inventory.has_patients and by == "slide" else unit
    return Folds(members, recipes, "; ".join([kind, *remarks]), resampled, sizes)


def require_positions(
    models: Iterable[str], cohort: str, inventory: Inventory, listing: str = "slides.models"
) -> None:
    unfit = () if inventory.has_order else READ_ORDER
    needy = [model for model in models if entry(model).needs_positions or model_of(model) in unfit]
    if needy and not inventory.has_positions:
        fix = "give features with coordinates" if inventory.has_order else "set `columns.position`"
        raise InputError(
            f"the bags of the cohort '{cohort}' have no positions, which {' and '.join(needy)} "
            f"cannot do without. Leave that out of {listing}, or {fix}."
        )


def require_positive(models: Iterable[str], inventory: Inventory) -> None:
    needy = [model for model in models if entry(model).needs_positive]
    if needy and inventory.positive_is_guessed:
        first, second = inventory.task.names
        raise InputError(
            f"{' and '.join(needy)} must know which class holds what is to be found, and nothing "
            f"says whether that is '{first}' or '{second}'. Name it as the cohort's `positive`, or "
            "use `auto`, which searches both ways."
        )


def _check_patients(members: Sequence[Member], cohort: Cohort) -> None:
    """Splits keep groups whole, so they keep patients whole only if each lies in one group."""
    pairs = Counter(case for case, _ in {(member.case_id, member.group) for member in members})
    divided = sorted(case for case, groups in pairs.items() if groups > 1)
    if divided and cohort.group_by != "slide_id":
        raise InputError(
            f"in the cohort '{cohort.name}', {len(divided)} patients have slides under more than "
            f"one `{cohort.group_by}`, so a split could divide them: {', '.join(divided)}. Give "
            f"each patient one value, or remove `group_by`."
        )


def _check_listed(
    files: Sequence[UserSplit], cohort: Cohort, inventory: Inventory, missing: str
) -> list[str]:
    listed = {slide for file in files for part in PARTS for slide in file[part]}
    labelled = {slide.id for slide in inventory.labelled}
    patients = {slide.case_id for slide in inventory.labelled}
    excused = [
        *inventory.missing,
        *(
            slide
            for slide in inventory.slides + inventory.idle
            if cohort.task or cohort.bags_of or slide.case_id in patients
        ),
    ]
    absent = sorted(listed - labelled - {slide.id for slide in excused})
    if absent and missing == "refuse":
        raise InputError(
            f"{cohort.splits}: {len(absent)} of the {len(listed)} listed slides have no file or no "
            f"label in the cohort '{cohort.name}': {', '.join(absent)}. Add them, or set "
            "`slides.split.missing: drop` to go on without them."
        )
    bare = (listed - labelled) & inventory.by_id.keys()
    counts = {
        "absent slides dropped": listed - labelled - bare,
        "unlabelled slides dropped": bare,
        "slides in no split": labelled - listed,
    }
    return [f"{what}: {len(slides)}" for what, slides in counts.items() if slides]


def _check_overlap(recipes: Sequence[Recipe], members: list[Member], cohort: Cohort) -> list[str]:
    overlaps = [shared_groups(fold) for recipe in recipes if (fold := recipe.listed(members))]
    if not any(overlaps):
        return []
    policy, unit = recipes[0].settings.overlap, recipes[0].unit
    if policy == "refuse":
        counts = [
            f"fold {i}: {len(o)} ({', '.join(sorted(o))})" for i, o in enumerate(overlaps) if o
        ]
        title = (
            f"{cohort.splits or 'the official split'}: some {unit} of the cohort '{cohort.name}' "
            "lie in two parts of a split, which flatters the scores. Set `slides.split.overlap` "
            "to `drop`, which keeps their slides in the later part only, or to `keep`, which flags "
            "them in every table."
        )
        raise InputError("\n  ".join([title, *counts]))
    what = "trimmed to one part" if policy == "drop" else "OVERLAP, in two parts"
    return [f"{unit} {what}: up to {max(map(len, overlaps))} a fold"]
