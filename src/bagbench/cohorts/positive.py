"""Which of two classes is the positive one, where the config does not say."""

from collections.abc import Callable
from dataclasses import replace

from bagbench.cohorts.inventory import Inventory, Slide
from bagbench.config.cohorts import Cohort
from bagbench.tasks.classes import TWO_CLASSES, TwoClasses
from bagbench.tasks.names import positive_of


def with_positive(
    cohort: Cohort, found: Inventory, has_lesion: Callable[[Slide], bool], problems: list[str]
) -> Inventory:
    """If outlines or patch labels mark lesions in one class alone, that is the positive one.

    To overrule the classes' names, they must do so in most of its slides, and at least three.
    """
    if cohort.positive or cohort.negative or not (found.task.has_negatives and found.labelled):
        return found
    names = found.task.names
    is_said = positive_of(*names) is not None
    first, second = ([s for s in found.labelled if s.label == label] for label in (0, 1))
    in_second = any(map(has_lesion, second))
    in_first = 0 if is_said and in_second else sum(map(has_lesion, first))
    if not in_second and in_first > (max(2, len(first) / 2) if is_said else 0):
        if found.task == TWO_CLASSES:
            problems.append(
                "outlines or patch labels mark lesions in the negative slides alone. Correct the "
                "labels, or name the class that has the lesions as the cohort's `positive`."
            )
        found = replace(
            found,
            task=TwoClasses(names[::-1]),
            slides=tuple(map(_flipped, found.slides)),
            missing=tuple(map(_flipped, found.missing)),
        )
        said = f"'{names[0]}' is the positive class, as lesions are marked in its slides alone."
    elif is_said:
        said = f"'{names[1]}' is the positive class, by its name."
    elif in_second and not in_first:
        said = f"'{names[1]}' is the positive class, as lesions are marked in its slides alone."
    else:
        if in_first:
            problems.append(
                f"lesions are marked in slides of both '{names[0]}' and '{names[1]}', and maps are "
                "scored for the positive class. Name it as the cohort's `positive`."
            )
        found = replace(found, positive_is_guessed=True)
        said = f"Nothing says which class is positive, so probabilities are of '{names[1]}'."
    if found.task == TWO_CLASSES:
        return found
    return replace(found, interpretation=(*found.interpretation, said))


def _flipped(slide: Slide) -> Slide:
    return slide if slide.label is None else replace(slide, label=1 - slide.label)
