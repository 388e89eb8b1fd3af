"""What a label table says beside the label: each slide's site, covariates and subgroups."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from bagbench.cohorts.columns import column_named
from bagbench.cohorts.inventory import Inventory
from bagbench.cohorts.patients import site_of
from bagbench.cohorts.sheet import column_key, find_column
from bagbench.config.cohorts import Cohort
from bagbench.io.errors import gathering, some, suggest
from bagbench.io.text import fold, is_empty, is_unknown, label_in, parse_number
from bagbench.tasks.names import class_key
from bagbench.tasks.numbers import placeholders, read_numbers

SITE_COLUMNS = (
    *("hospital", "hospital_id", "hospital_name", "centre", "center", "centre_id", "center_id"),
    *("medical_centre", "medical_center", "institution", "institute", "clinic", "data_provider"),
    *("tissue_source_site", "tss", "tss_code", "source_site", "study_site", "site_id", "site_code"),
)
_MOST_LEVELS = 60
_MANY_NUMBERS = 10  # distinct ones; a column with fewer and some text, such as 1, 2, 2b, is levels

Values = Mapping[str, str | float]
"""By slide. One whose value is missing is left out."""


@dataclass(frozen=True)
class Clinical:
    sites: Values
    site_source: str  # in words
    covariates: Mapping[str, Values]
    subgroups: Mapping[str, Values]


def read_clinical(cohort: Cohort, found: Inventory) -> Clinical:
    """Of the labelled slides."""
    problems: list[str] = []
    table, named = _Table(cohort, found, problems), cohort.columns
    with gathering(f"the cohort '{cohort.name}' cannot be read", problems):
        covariates, subgroups = (
            {name: table.values(setting, name) for name in getattr(named, setting)}
            for setting in ("covariates", "subgroups")
        )
        return Clinical(*table.sites(), covariates, subgroups)


class _Table:
    def __init__(self, cohort: Cohort, found: Inventory, problems: list[str]) -> None:
        self._cohort, self._found, self._problems = cohort, found, problems
        self._name = " and ".join(cohort.label_tables) or str(cohort.path)
        self._headers = sorted({name for slide in found.labelled for name in slide.columns})
        self._keys = [column_key(h) if h == cohort.group_by else h for h in self._headers]
        self._codes = set(map(class_key, cohort.missing_values))

    def sites(self) -> tuple[Values, str]:
        """A bare `site` comes after the barcodes, as it may be the site in the body."""
        slides, named = self._found.labelled, self._cohort.columns.site
        usual = find_column(self._keys, SITE_COLUMNS)
        if not named and usual is None:
            coded = {s.id: site for s in slides if (site := site_of(s.id) or site_of(s.case_id))}
            if 2 * len(coded) > len(slides):
                return coded, "the barcodes"
            usual = find_column(self._keys, ["site"])
        if name := named or (usual is not None and self._headers[usual]):
            return _levels(self._cells("site", name)), f"`{name}`"
        return {}, ""

    def values(self, setting: str, name: str) -> Values:
        """Numbers, or else levels."""
        cells, where = self._cells(setting, name), f"{self._name}, `{name}`"
        filled = {slide: cell for slide, cell in cells.items() if not is_empty(cell)}
        numbers = set(map(parse_number, filled.values()))
        is_site = column_key(name) in (*SITE_COLUMNS, column_key(self._cohort.columns.site or ""))
        values: Values
        if filled and not is_site and (None not in numbers or len(numbers) > _MANY_NUMBERS):
            values = self._numbers(filled, where)
        else:
            values = _levels(cells)
            patients = len({self._found.by_id[slide].case_id for slide in values})
            if (count := len({*values.values()})) > min(_MOST_LEVELS, max(10, patients / 2)):
                self._problems.append(
                    f"{where}: it has {count} different texts, as an id or a date would. Group "
                    f"them into a few, or take it out of `columns.{setting}`."
                )
        if self._cohort.unit == "patient":
            held = defaultdict(set)
            for slide, value in values.items():
                held[self._found.by_id[slide].case_id].add(value)
            if unsure := [case for case, own in held.items() if len(own) > 1]:
                self._problems.append(
                    f"{where}: it differs between the slides of {some(unsure)}. With `unit: "
                    "patient`, give each patient one value."
                )
        return values

    def _numbers(self, cells: Mapping[str, str], where: str) -> dict[str, float]:
        rows = {slide: (f"of '{slide}'", cell) for slide, cell in cells.items()}
        values = read_numbers(rows, where, self._problems)
        self._problems += [
            f"{where}: {code:.12g} looks like a code for no value. If it is, set the cohort's "
            f"`missing_values: [{code:.12g}]`; if it was measured, `real_values: [{code:.12g}]`."
            for code in placeholders(list(values.values()))
            if code not in map(parse_number, self._cohort.real_values)
        ]
        return values

    def _cells(self, setting: str, name: str) -> dict[str, str]:
        """Those that say something."""
        where = f"{self._name}: `columns.{setting}` names '{name}'"
        if not (columns := column_named(self._keys, name)):
            roles = {column_key(header): role for role, header in self._found.headers.items()}
            self._problems.append(
                f"{where}, which is this cohort's `{role}`. Take it out."
                if (role := roles.get(column_key(name)))
                else f"{where}, and there is no such column. {suggest(name, self._headers)}"
            )
            return {}
        header = self._headers[columns[0]]
        cells = {s.id: label_in(s.columns.get(header, "")) for s in self._found.labelled}
        said = {
            slide: cell
            for slide, cell in cells.items()
            if cell and not is_unknown(cell) and class_key(cell) not in self._codes
        }
        if not said and name in self._cohort.columns.clinical:
            self._problems.append(f"{where}, which is empty. Fill it in, or take it out.")
        return said


def _levels(cells: Mapping[str, str]) -> dict[str, str]:
    """`Male` and `male` are one level, and so are `1` and `1.0`."""
    spelled: dict[object, str] = {}
    return {
        slide: spelled.setdefault(fold(cell) if (n := parse_number(cell)) is None else n, cell)
        for slide, cell in cells.items()
    }
