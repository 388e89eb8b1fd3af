"""What each result file becomes in an archive. Of a private cohort, only known files get in."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bagbench.cohorts.listing import COLUMNS
from bagbench.io.csv import read_csv
from bagbench.io.formats import KEY
from bagbench.report.privacy import (
    cause_of,
    cohorts_in,
    shared_provenance,
    shared_sentences,
    without_paths,
)
from bagbench.report.tables import table_text
from bagbench.runtime.pseudonyms import Pseudonyms

# A cohort's tables that have no row for a slide or a patient.
_OF_MODELS = {
    *("answer", "contrasts", "differences", "histograms", "learning_curve", "maps"),
    *("posterior_differences", "posteriors", "scores", "summary", "training"),
    *("baselines", "characteristics", "hazards", "horizons", "subgroups"),
}
_RUN = ["model", "fold", "seed", "part"]
_COLUMNS_OF_BAGS = re.compile(
    "|".join([*_RUN, "slide_id|case_id|group|label|time|event|sd|members"])
    + "|logit|probability(_.*)?|predicted|risk|(at_)?threshold"
)
_KINDS = {"slide_id": "slide", "case_id": "patient"}


class Export:
    """The cohorts in `private` get pseudonyms. All lose their unused columns and their paths."""

    def __init__(self, root: Path, made: Mapping[str, Any], private: set[str]) -> None:
        self._root, self._private = root, private
        self._cohorts = cohorts_in(made["settings"])
        self.provenance = shared_provenance(made, private)

    def members(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        if self._private:
            self._pseudonyms = Pseudonyms(self._root)
        for name in names:
            if (content := self._member(name)) is not None:
                yield name, content
        if self._private:
            self._pseudonyms.save()

    def _member(self, name: str) -> bytes | None:
        file = self._root / name
        if name == "provenance.json":
            return json.dumps(self.provenance, indent=1, ensure_ascii=False).encode()
        if found := re.fullmatch(r"slides/([^/]+)/.+", name):
            return self._of_cohort(found[1], file)
        if name in (f"figures/slide_checks_{cohort}.csv" for cohort in self._private):
            # Slides of one size are in the order of their ids, so not even pseudonyms are safe.
            return _csv(_cells(file).drop(columns="slide_id"))
        if name.startswith(("tables/cohort_summary.", "tables/slide_problems.")):
            table = self._rows(file.with_suffix(".csv"))
            content = _csv(_by_pseudonym(table) if self._private and "slide_id" in table else table)
            if file.suffix == ".csv":
                return content
            return table_text(file.suffix, _texts(content)).encode()
        return file.read_bytes()

    def _of_cohort(self, cohort: str, file: Path) -> bytes | None:
        if file.name == "facts.json":
            content = json.loads(file.read_bytes())
            content["facts"]["understood"] = shared_sentences(content["facts"]["understood"])
            return json.dumps(content, indent=1).encode()
        is_private = cohort in self._private
        if file.name == "slides.csv":
            used = {**COLUMNS, **self._cohorts[cohort].kind.columns}
            table = self._rows(file, cohort).filter(list(used))
            return _csv(table.sort_values("slide_id") if is_private else table)
        if not is_private or file.stem in _OF_MODELS:
            return file.read_bytes()
        if file.name == "examples.parquet":
            return self._examples(file)
        if file.name in ("predictions.csv", "splits.csv"):
            table = _by_pseudonym(self._rows(file, cohort))
            flags = [column for column in table if set(table[column]) <= {"True", "False", ""}]
            return _csv(
                table[[c for c in table.columns if c in flags or _COLUMNS_OF_BAGS.fullmatch(c)]]
            )
        return None

    def _rows(self, file: Path, cohort: str | None = None) -> pd.DataFrame:
        """A table fit to share, of one cohort or else of those in its column `cohort`."""
        table = _cells(file)
        for column in table.filter(["reason", "encoder"]):
            table[column] = table[column].map(without_paths)
        cohorts = table["cohort"] if cohort is None else pd.Series(cohort, table.index)
        if not (hidden := cohorts.isin(self._private)).any():
            return table

        kinds, true = dict(_KINDS), _texts(file.read_bytes())
        if cohort:
            kinds["group"] = _KINDS.get(self._cohorts[cohort].group_by, "group")
        for column in table.filter(list(kinds)).columns:
            cells = true.loc[hidden, column]
            table.loc[hidden, column] = cells.map(
                {cell: self._listed(kinds[column], cell) for cell in set(cells)}
            )
        if "reason" in table:
            table.loc[hidden, "reason"] = table.loc[hidden, "reason"].map(cause_of)
        if "labels_sha256" in table:
            table.loc[hidden, "labels_sha256"] = ""
        return table

    def _listed(self, kind: str, cell: str) -> str:
        """A patient's bag lists its slides in one cell."""
        return "; ".join(sorted(self._pseudonyms.of(kind, n) for n in cell.split("; ") if n))

    def _examples(self, file: Path) -> bytes:
        table = pq.read_table(file)
        details, frame = json.loads(table.schema.metadata[KEY.encode()]), table.to_pandas()
        names = {}
        for scene in details["scenes"]:
            name = scene["slide_id"]
            scene["slide_id"] = names[name] = self._listed("slide", name)
            scene["title"] = names[name] + scene["title"].removeprefix(name)
        frame["slide_id"] = frame["slide_id"].map(names)
        table = pa.Table.from_pandas(frame, preserve_index=False)
        pq.write_table(table.replace_schema_metadata({KEY: json.dumps(details)}), made := BytesIO())
        return made.getvalue()


def _by_pseudonym(table: pd.DataFrame) -> pd.DataFrame:
    """The rows came in the order of the true ids. Those of one run's part stay together."""
    keys = list(table.filter([*_RUN, "cohort", "status"]))
    blocks = table.groupby(keys, sort=False).ngroup()
    return table.loc[table.assign(block=blocks).sort_values(["block", "slide_id"]).index]


def _cells(file: Path) -> pd.DataFrame:
    """As they are written, so that numbers keep every digit and formulas their guard."""
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def _texts(content: bytes) -> pd.DataFrame:
    return read_csv(BytesIO(content), pd.read_csv(BytesIO(content), nrows=0).columns.tolist())


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
