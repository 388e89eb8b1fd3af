"""The job that gives a cohort's headline."""

from collections.abc import Sequence

from bagbench.config.slides import Slides
from bagbench.report.exhibit import within
from bagbench.workflow.jobs import LOCALLY, Needs, one_of, stage


class AnswerJobs:
    """It reads small results alone, so it also serves an archive that has no answer."""

    def __init__(self, study: Slides, cohorts: Sequence[str]) -> None:
        self._study, self._cohorts = study, cohorts

    @stage(
        1,
        LOCALLY,
        "{cohort}",
        where=lambda self: {"cohort": one_of(self._cohorts)},
        table="slides/{cohort}/answer.csv",
    )
    def answer_cohort(self, cohort: str) -> Needs:
        files = ("facts.json", "scores.csv", "predictions.csv", "splits.csv")
        params = {"bootstrap": self._study.bootstrap.model_dump()}
        return Needs(within(f"slides/{cohort}", *files), params)
