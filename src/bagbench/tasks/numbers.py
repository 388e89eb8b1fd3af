"""A table's column of measurements."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping

from bagbench.io.text import is_empty, parse_number

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
# What people and programs write for "no value": 999, -99.9, 888, 9998, -1000, the limits of a type.
_CODE = re.compile(
    r"-?(9{2,}(\.9+)?|9{2,}[78]|8{2,}|7{2,}|6{3,}|9\.9{2,}(e\+\d+)?|1e\+\d+|3\.40\d*e\+38"
    r"|3276[78]|65535|214748364[78])|-10{2,}"
)
_SHORT_CODES = (-9, -8, -7, -1, 0, 9)
_MANY = 10  # distinct values, among which a gap or a repeat stands out


def read_numbers(
    cells: Mapping[str, tuple[object, str]], column: str, problems: list[str]
) -> dict[str, float]:
    """The numbers among cells, each given with its row. `column` names the table and the column."""
    filled = {slide: (row, text) for slide, (row, text) in cells.items() if not is_empty(text)}
    values = {}
    for slide, (row, text) in filled.items():
        if (value := parse_number(text)) is not None and math.isfinite(value):
            values[slide] = value
        else:
            problems.append(f"{column}, row {row}: '{text}' is no number. Correct or empty it.")

    read = [filled[slide] for slide in values]
    points, commas = ([f"'{t}' in row {row}" for row, t in read if mark in t] for mark in ".,")
    if points and commas:
        problems.append(
            f"{column}: {points[0]} and {commas[0]} have different decimal marks. Use one mark, "
            "and no separators of thousands."
        )
    elif commas and all(_THOUSANDS.fullmatch(text) for _, text in read if "," in text):
        problems.append(
            f"{column}: in {commas[0]}, the comma could mark decimals or thousands. Use a point "
            "for decimals, and no separators of thousands."
        )
    elif points and all(_THOUSANDS.fullmatch(text) for _, text in read if "." in text):
        largest = max(values, key=lambda slide: abs(values[slide]))
        if "." not in filled[largest][1]:  # as in 950 and 1.200
            problems.append(
                f"{column}: in {points[0]}, the point could mark decimals or thousands. Write no "
                "separators of thousands, or give every value its decimals."
            )
    return values


def placeholders(values: Collection[float]) -> list[float]:
    """The values that look like a code for a missing one, and stand apart from the others."""
    counts = Counter(values)
    codes = {value for value in counts if _CODE.fullmatch(f"{value:.12g}")}
    found = []
    for value in sorted(codes.union(counts.keys() & _SHORT_CODES)):
        others = [v for v in counts if v != value and not (v in codes and abs(v) > abs(value) / 2)]
        if len(others) < (1 if abs(value) > 90 else 3):
            continue
        low, high, repeats = min(others), max(others), counts[value]
        gap, varied = max(low - value, value - high), len(others) >= _MANY
        if (
            (value < 0 <= low and (varied or gap > 1))
            or (gap > 1.5 * (high - low) and (varied or value != 0))
            or (varied and repeats >= 3 and gap > (high - low) / 4)
            or (varied and abs(value) > 900 and repeats > 2 * max(counts[v] for v in others))
        ):
            found.append(value)
    return found
