"""Compares a run's scores and verdicts with those in an archive, of which it may be any part."""

import logging
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv, write_csv
from bagbench.io.errors import InputError, some
from bagbench.io.names import OPTION
from bagbench.report.verdicts import Verdict, without_budget
from bagbench.runtime.archive import Archive

Row = dict[Any, Any]
Tables = dict[str, dict[str, Row]]  # by the file, and then by the row's name

_RUN = ["model", "n", "delta", "seed"]
# The tables that are compared, and the columns that name a row of each.
_TABLES = {
    r"(synthetic|(gap|blocks)/[^/]+)/(scores|differences|replicates)\.csv": _RUN,
    r"synthetic/handcrafted\.csv": ["model", "r", "delta"],
    r"gap/assumptions/aurocs\.csv": ["model", "test", "n", "seed"],
    r"slides/[^/]+/scores\.csv": ["model", "fold", "seed"],
    r"slides/[^/]+/answer\.csv": ["metric"],
    r"slides/[^/]+/learning_curve\.csv": ["model", "size", "fold", "seed"],
    r"tables/.+_claims\.csv": ["claim"],
}
_SCORES, _REPLICATES = "synthetic/scores.csv", "synthetic/replicates.csv"
_HANDCRAFTED = "synthetic/handcrafted.csv"
# Choices and wording. Rounding elsewhere changes a choice, and the scores show if that matters.
_CHOICES = {
    *("lr", "penalty", "epoch", "attention_kl", "temperature", "cell"),
    *("evidence", "rule", "finding"),
}
_DIFFERENCES = ["table", "row", "column", "archived", "now", "difference"]
_COVERAGE = ["table", "row", "status", "largest_difference"]
_COMPARED, _ARCHIVED, _NEW = "compared", "only in the archive", "only in this run"
_OTHER_GROUNDS = "judged on other runs"
_SHOWN = 30

_log = logging.getLogger(__name__)


def compare(
    archived: Archive,
    now: Archive,
    tolerance: float,
    output: StrPath,
    coverage: StrPath | None = None,
    whole: bool = True,
) -> None:
    """Write each value that differs by more than `tolerance`, and as `coverage` each row's fate.

    With `whole`, a row that only one side has is a difference too.
    """
    then, ours = _tables(archived), _tables(now)
    unequal = {name for name in then | ours if set(then.get(name, ())) != set(ours.get(name, ()))}
    for tables in (then, ours):  # a seed is the same run in either table
        tables[_SCORES] = tables.get(_SCORES, {}) | tables.pop(_REPLICATES, {})
    found: list[tuple[Any, ...]] = []
    covered: list[tuple[str, str, str, float | None]] = []
    for name in sorted(then | ours):
        sides = then.get(name, {}), ours.get(name, {})
        for row in sides[0] | sides[1]:
            old, new = (side.get(row) for side in sides)
            if old is None or new is None:
                covered.append((name, row, _NEW if old is None else _ARCHIVED, None))
                states = ("missing", "present") if old is None else ("present", "missing")
                if whole and not (old is None and name.endswith("_claims.csv")):  # a new claim
                    found.append((name, row, "", *states, None))
            elif not whole and _is_on_other_runs(name, old, new, unequal):
                covered.append((name, row, _OTHER_GROUNDS, None))
            else:
                changes = list(_changes(old, new))
                gaps = [abs(gap) for *_, gap in changes if gap is not None]
                covered.append((name, row, _COMPARED, max(gaps, default=None)))
                found += [
                    (name, row, *c) for c in changes if c[-1] is None or abs(c[-1]) > tolerance
                ]
    write_csv(output, pd.DataFrame(found, columns=_DIFFERENCES))
    if coverage:
        write_csv(coverage, pd.DataFrame(covered, columns=_COVERAGE))


def report(differences: StrPath, coverage: StrPath, tolerance: float) -> None:
    """Show what `compare` wrote. Fail if anything differs, or if no model could be compared."""
    found, rows = read_csv(differences, ["column", "archived", "now"]), read_csv(coverage)
    for name, table in rows.groupby("table"):
        _log.info("%s: %s.", name, _account(table))
    compared = rows[rows["status"] == _COMPARED]
    if compared["table"].str.startswith("slides/").any():
        _log.info("These need no ids and no key. No single slide's prediction is compared.")
    # The Bayes estimator and the handcrafted models come unasked, so they vouch for no fit.
    ours = rows[
        (rows["status"] != _ARCHIVED) & ~rows["row"].str.match("model=bayes,|claim=|metric=")
    ]
    trained = ours[ours["table"] != _HANDCRAFTED]
    if _COMPARED not in set((trained if len(trained) else ours)["status"]):
        raise InputError(
            "no model's result is both in this run and in the archive, so nothing was verified. "
            f"{coverage} lists the rows of each. Run a model, size and seed that the archive has."
        )
    if len(found):
        raise InputError(
            f"{len(found)} differences from the archive, at a tolerance of {tolerance:g}. "
            f"{differences} lists them all.\n{found.head(_SHOWN).to_string(index=False, na_rep='')}"
        )
    part = "" if len(compared) == len(rows) else " that was compared"
    _log.info(
        "Every score%s is within %g of the archive's, and no verdict%s differs. The largest "
        "difference is %.2g. %s has every row.",
        *(part, tolerance, part, compared["largest_difference"].max(), coverage),
    )


def _account(table: pd.DataFrame) -> str:
    counts = table["status"].value_counts()
    text = f"{counts.get(_COMPARED, 0)} of {len(table)} rows compared"
    for status in (s for s in (_ARCHIVED, _OTHER_GROUNDS, _NEW) if s in counts):
        text += f"; {counts[status]} {status}"
    new = [f"({row})" for row in table.loc[table["status"] == _NEW, "row"]]
    return f"{text}: {some(new, 3)}" if new else text


def _tables(archive: Archive) -> Tables:
    tables: Tables = {}
    for name in archive.files:
        for keys in (keys for pattern, keys in _TABLES.items() if re.fullmatch(pattern, name)):
            (content,) = archive.read([name])
            rows = read_csv(BytesIO(content)).to_dict("records")
            tables[name] = {", ".join(f"{key}={row[key]}" for key in keys): row for row in rows}
    return tables


def _is_on_other_runs(name: str, old: Row, new: Row, unequal: set[str]) -> bool:
    """Whether two verdicts or answers may differ by right. `unequal` tables have other rows."""
    if name.endswith("/answer.csv"):
        return name.replace("/answer.csv", "/scores.csv") in unequal
    if "verdict" not in old:
        return False
    study = name.removeprefix("tables/").removesuffix("_claims.csv").replace("_", "/", 1)
    if unequal & {f"{study}/scores.csv", f"{study}/handcrafted.csv"}:
        return True
    if study == "synthetic" and any(table.startswith("blocks/") for table in unequal):
        return True
    # Earlier releases gave no verdict on a part of the models.
    return bool(study == "synthetic" and old["verdict"] == Verdict.NOT_RUN != new["verdict"])


def _changes(archived: Row, now: Row) -> Iterator[tuple[str, Any, Any, float | None]]:
    """Every pair of numbers with its difference, and with None every other pair that differs."""
    # A column that a later release has added is no difference.
    for column in (
        c for c in archived if c in now and c not in _CHOICES and not c.startswith(OPTION)
    ):
        old, new = archived[column], now[column]
        if pd.isna(old) or pd.isna(new):
            if pd.isna(old) != pd.isna(new):
                yield column, old, new, None
        elif isinstance(old, str) or isinstance(new, str):
            if without_budget(str(old)) != without_budget(str(new)):  # which has its own column
                yield column, old, new, None
        else:
            yield column, old, new, 0.0 if new == old else new - old
