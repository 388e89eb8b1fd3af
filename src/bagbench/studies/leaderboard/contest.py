"""One set's test bags, on which trained and archived models are scored and compared alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bagbench.cohorts.splits import PARTS
from bagbench.io.csv import read_csv
from bagbench.io.formats import read_frame
from bagbench.report.facts import BAG_COLUMNS, Facts
from bagbench.scoring.intervals import Estimate
from bagbench.scoring.predictions import read_predictions
from bagbench.scoring.resamples import Resamples, read_splits
from bagbench.studies.leaderboard.fingerprints import digest, of_bags, of_means
from bagbench.studies.leaderboard.sets import shared_seeds
from bagbench.tasks import TWO_CLASSES, Task
from bagbench.tasks.base import Array

_DIGITS = 12  # scores equal to this many decimals tie, whatever order they were summed in


@dataclass
class Contest:
    task: Task
    splits: pd.DataFrame
    tests: pd.DataFrame  # the test bags, by fold and then by the id of their first slide
    outputs: dict[str, Array]  # for those, by "<model>/<seed>"

    @classmethod
    def read(cls, root: Path, about: Mapping[str, Any]) -> Self:
        """With the outputs of the models that this run has trained."""
        folder, key = root / about["folder"], "slide_id"
        task: Task = TWO_CLASSES
        if "runs" in about:
            answers = pd.concat(
                read_predictions(folder / file)[0].assign(model=model, seed=seed)
                for file, (model, seed) in about["runs"].items()
            ).assign(fold=0, part="test")
            answers = answers.assign(**dict.fromkeys([key, "case_id", "group"], answers["bag_id"]))
            splits = answers.drop_duplicates(key)
        else:
            facts = Facts.read(folder / "facts.json")
            task, key = facts.task, BAG_COLUMNS[facts.unit]
            answers = read_csv(folder / "predictions.csv", ["model", key])
            splits = read_splits(folder / "splits.csv")
        order, tests = ["fold", key], splits.query("part == 'test'")
        tests = tests.sort_values(["fold", "slide_id"]).drop_duplicates(order)
        runs = answers[answers["part"].eq("test") & answers["model"].isin(list(about["models"]))]
        outputs = {
            f"{model}/{seed}": task.outputs_in(tests[order].merge(run)).astype(np.float32, "C")
            for (model, seed), run in runs.groupby(["model", "seed"])
        }
        return cls(task, splits, tests[["fold", "case_id", *task.columns]], outputs)

    def fingerprint(self, root: Path, about: Mapping[str, Any]) -> dict[str, Any]:
        """The plan's part, the features, and what was tested once bad slides were known."""
        file, labels = root / about["folder"] / about["data"], self.task.labels(self.tests)
        tested = {"tested bags": digest([self.parts.tolist(), labels.astype(float).tolist()])}
        if "runs" in about:
            return {**about["design"], **tested, **of_bags([file])}
        slides = read_frame(file, "fold")[0].sort_values("slide_id")
        features = of_means(slides["size"].tolist(), np.stack(list(slides["mean"])))
        return {**about["design"], **tested, **features}

    @property
    def parts(self) -> Array:
        """(folds, slides in the order of their ids) the index among `PARTS`, or -1 for none."""
        coded = self.splits.assign(part=self.splits["part"].map(PARTS.index))
        table = coded.pivot_table("part", "fold", "slide_id", fill_value=-1)
        return np.ascontiguousarray(table, np.int8)

    def scored(self, models: Mapping[str, Any], draws: int, level: float) -> dict[str, Any]:
        """Each model with its `score`, and how far it is `behind` each other one that competes."""
        resamples = Resamples(self.splits, draws, level)

        @cache
        def estimate(model: str, seeds: tuple[int, ...]) -> Estimate:
            seeds = seeds if models[model]["seeds"] else (0,)
            outputs = {seed: self.outputs[f"{model}/{seed}"].astype(float) for seed in seeds}
            runs = pd.concat(
                self.tests.assign(seed=seed, **self.task.answers(own[..., None]))
                for seed, own in outputs.items()
            )
            return resamples.of_bags(self.task, self.task.primary, runs)

        def behind(model: str, other: str) -> list[float]:
            seeds = shared_seeds(models[model], models[other])
            found = estimate(other, seeds).minus(estimate(model, seeds))
            return [round(float(found[key]), _DIGITS) for key in ("difference", "low", "high")]

        rivals = [model for model, known in models.items() if known["competes"]]
        return {
            model: known
            | {
                "score": float(estimate(model, tuple(known["seeds"])).value),
                "behind": {other: behind(model, other) for other in rivals if other != model},
            }
            for model, known in models.items()
        }
