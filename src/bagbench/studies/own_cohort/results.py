"""One cohort's stored results, as its report reads them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from bagbench.cohorts.clinical import Values
from bagbench.config.registry import competes, label_of
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.report.facts import BAG_COLUMNS, Facts
from bagbench.report.tables import with_interval
from bagbench.scoring.answer import RUN, by_validation, chosen_runs, with_thresholds
from bagbench.scoring.covariates import by_bag
from bagbench.tasks.classes import Classes

CHOICE = "Chosen in each fold"
_TEXT = ["slide_id", "case_id", "group", "note", "reason", "at_threshold", "column", "level"]


class Results:
    def __init__(self, facts: StrPath, **files: StrPath) -> None:
        self.facts, self._files = Facts.read(facts), files
        self.task = self.facts.task
        self.key = BAG_COLUMNS[self.facts.unit]
        self.primary = self.task.metrics[self.task.primary]

    def __getitem__(self, name: str) -> pd.DataFrame:
        text = [*_TEXT, "predicted"] if self.task.has_classes else _TEXT
        table = read_csv(self._files[name], text)
        if (
            name == "predictions"
            and "threshold" not in table
            and "val" in set(table.get("part", ()))
        ):
            return with_thresholds(self.task, table, "youden")  # as older archives lack them
        return table

    def as_text(self, name: str) -> pd.DataFrame:
        """A table whose cells are all text."""
        return read_csv(self._files[name], self[name].columns.tolist())

    def by_bag(self, columns: Mapping[str, Values]) -> pd.DataFrame:
        return by_bag(columns, self["splits"], self.key)

    def of_models(self, name: str, models: Sequence[str]) -> pd.DataFrame:
        table = self[name]
        return table[table["model"].isin(models)]

    def label(self, model: str) -> str:
        label = label_of(model, self.task)
        return label if label == model else self.facts.say(label)  # a user's name stays as it is

    @property
    def classes(self) -> tuple[Classes, dict[int, str]]:
        """The task, and the classes that get a panel. Of two classes, only the second does."""
        assert isinstance(self.task, Classes)
        return self.task, dict(list(enumerate(self.task.names))[self.task.has_negatives :])

    @cached_property
    def ranking(self) -> "pd.Series[float]":
        """Each model's mean validation score, the best first."""
        validated = f"val_{self.task.primary}"
        means = self["scores"].groupby("model", sort=False)[[validated, "val_loss"]].mean()
        return by_validation(means.reset_index(), self.task).set_index("model")[validated]

    @cached_property
    def contenders(self) -> list[str]:
        """A ceiling or a baseline is one only if there is no other."""
        models = list(self.ranking.index)
        return list(filter(competes, models)) or models

    @cached_property
    def choices(self) -> pd.DataFrame:
        """The model that validation chose in each fold and seed."""
        return chosen_runs(self["scores"], self.task)[RUN]

    @property
    def chosen_label(self) -> str:
        first, *others = self.choices["model"].unique()
        return CHOICE if others else self.label(first)

    @cached_property
    def answer(self) -> Mapping[Any, Mapping[Any, Any]]:
        """The rows of `answer.csv`, by their metrics."""
        return self["answer"].set_index("metric").to_dict("index")

    @cached_property
    def baselines(self) -> Mapping[Any, Mapping[Any, Any]]:
        """The rows of `baselines.csv` for the ranking metric, where there is such a file."""
        if "baselines" not in self._files:
            return {}
        table = self["baselines"]
        return table[table["metric"] == self.task.primary].set_index("baseline").to_dict("index")

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Every model's answer for every test bag of every run."""
        tests = self["predictions"].query("part == 'test'")
        if self.facts.version < 3:  # as its release drew them
            return tests
        # Pseudonyms reorder the rows, so ties must not go by the order of the ids.
        return tests.sort_values([c for c in tests.columns if c not in ("slide_id", "case_id")])

    @cached_property
    def chosen_tests(self) -> pd.DataFrame:
        return self.choices.merge(self.tests)

    def tested_once(self) -> pd.DataFrame:
        """Each bag's answer by the chosen model of the first run that tests it."""
        return self.chosen_tests.drop_duplicates("slide_id")


def lead_in(row: Mapping[Any, Any], name: str = "lead") -> str:
    """A lead with its interval from a row of `answer.csv`, or a baseline's `difference`."""
    ends = {"low": row[f"{name}_low"], "high": row[f"{name}_high"]}
    return with_interval({**row, **ends}, name, "+.3f")  # an end just under 0 keeps its sign
