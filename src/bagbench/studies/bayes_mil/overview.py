"""The figures and tables that set several cohorts side by side."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bagbench.config.cohorts import Cohort, PcamCohort
from bagbench.config.slides import Slides
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.studies.bayes_mil.exhibits import (
    CEILING,
    figure_note,
    has_ceiling,
    has_claims,
    interval,
)


def sweeps(study: Slides, cohorts: Sequence[Cohort]) -> dict[str, list[PcamCohort]]:
    """Composed cohorts that differ only in their numbers of bags and their lesions, by a name."""
    families = defaultdict(list)
    for cohort in cohorts:
        if cohort.source == "pcam" and cohort.shows_paper and has_ceiling(study.of(cohort)):
            rest = cohort.compose.model_dump_json(include={"side", "seed", "shuffle_labels"})
            families[cohort.path, cohort.labels, rest].append(cohort)
    found = [family for family in families.values() if len(family) > 1]
    return {f"ceiling_gap_{n}" if n > 1 else "ceiling_gap": f for n, f in enumerate(found, start=1)}


def points(family: Sequence[PcamCohort]) -> list[dict[str, Any]]:
    """Where each cohort of a sweep lies."""
    return [
        {
            "cohort": cohort.name,
            "bags": cohort.compose.train,
            "lesion_from": cohort.compose.lesion[0],
            "lesion_to": cohort.compose.lesion[1],
        }
        for cohort in family
    ]


def chapters(study: Slides, cohorts: Sequence[Cohort]) -> list[Chapter]:
    found = []
    how = f"{CEILING} Means over seeds, with {interval(study)}."
    for name, family in sweeps(study, cohorts).items():
        caption = f"On composed bags: {', '.join(cohort.name for cohort in family)}. {how}"
        inputs = {"differences": [f"slides/{cohort.name}/differences.csv" for cohort in family]}
        found += [
            Exhibit(
                f"figures/{name}",
                "Gap to the ceiling: by the number of bags and the lesion's size",
                caption,
                "bayes_mil.gap_figures.draw_sweep",
                inputs,
                {"points": points(family), "note": figure_note(study.of(family[0]), family[0])},
            ),
            Exhibit(
                f"tables/{name}",
                "Gaps: the numbers",
                caption,
                "bayes_mil.tables.ceiling_gap",
                inputs,
                {"points": points(family)},
            ),
        ]
    if len(judged := [cohort.name for cohort in cohorts if has_claims(cohort)]) > 1:
        verdicts = Exhibit(
            "tables/verdicts",
            "Verdicts: the claims of Bayes-MIL on each cohort",
            "Each cohort's table of claims has the evidence, and says what its bags are.",
            "bayes_mil.tables.verdicts",
            {"claims": [f"tables/slides_{name}_claims.csv" for name in judged]},
            {"cohorts": judged},
        )
        found.append(verdicts)
    return [Chapter("The cohorts side by side", ("slides",), exhibits=found)] if found else []
