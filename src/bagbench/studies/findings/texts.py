"""One finding for each model in a table of scores: what most of its fits agree on."""

import re
from collections import Counter
from collections.abc import Sequence

from bagbench.config.registry import label_of
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.names import number

_POINT = {"n": "N", "delta": "Δ"}
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")


def grouped(scores: StrPath) -> list[str]:
    """A synthetic study has a finding for each size and shift, from the largest."""
    table, paragraphs = read_csv(scores, ["finding"]), []
    for model, fits in table.groupby("model", sort=False) if "finding" in table else ():
        varied = [column for column in _POINT if column in fits and fits[column].nunique() > 1]
        places: dict[str, list[str]] = {}
        points = list(fits.groupby(varied)) if varied else [((), fits)]
        for _, own in reversed(points):
            if any(findings := own["finding"].tolist()):
                named = (f"{_POINT[c]} = {number(own[c].iloc[0])}" for c in varied)
                places.setdefault(agreed(findings), []).append(", ".join(named))
        for text, where in places.items():
            at = f" ({'; '.join(where)})" if varied else ""
            paragraphs.append(f"{label_of(str(model))}{at}: {text}")
    return paragraphs


def agreed(findings: Sequence[str]) -> str:
    """The opening sentences that over half of the findings share, with how many share them.

    A later sentence adds detail to those before it, so it counts only where they are the same.
    """
    split = [tuple(_BETWEEN_SENTENCES.split(finding)) for finding in findings if finding]
    counts = Counter(own[:stop] for own in split for stop in range(1, len(own) + 1))
    shared: dict[int, list[str]] = {}
    for opening, count in counts.items():
        if 2 * count > len(findings):
            shared.setdefault(count, []).append(opening[-1])
    if not shared:
        return f"Its {len(findings)} fits do not agree on a finding. scores.csv has each one's."
    if len(findings) == 1:
        return f"{findings[0]} (Its one fit.)"
    parts = (f"{' '.join(own)} ({n} of {len(findings)} fits.)" for n, own in shared.items())
    return " ".join(parts)
