"""Ids that look like several slides of one patient, such as `P007_A` and `P007_B`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from statistics import median

from bagbench.io.text import fold

_PATIENT = r"(?<![a-z\d])(p|pt|pat|patient|case|sub|subj|subject|donor|participant|mrn)[\W_]*\d+"
_SLIDE = r"h&?e|ihc|dx|slide|block|section|sec|level|scan|roi|core|part|left|right"
_LEADING = re.compile(rf"^.*?(?={_PATIENT})")  # as in HE_P007 and 0031_P007
_DIGEST = re.compile(r"(?=.*\d[a-f]+\d)[\da-f]{6,}")  # random, so it has no stem
_ONE_PATIENT = re.compile(r"tcga[-_.]\w{2}[-_.]\w{4}")  # A61A and A61B are two people
_END_OF_STEM = re.compile(
    rf"(?<=[^\W_])(?!\.0$)(?=[\W_]|$)|(?<=\d)(?=([a-z]|{_SLIDE})\d{{0,2}}([\W_]|$))"
)
_BATCH = re.compile(
    r"(site|cent(er|re)|hospital|lab|scanner|batch|run|plate|tma|cohort|set|study|group|class"
    r"|label|grade|stage|type|fold|split|year)[\W_]*\d+$"
)
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([\W_]?[01]\d([\W_]?[0-3]\d([\W_t][\d\W_]*)?)?)?$")
_CROWD = 5  # so many stems for each kind of ending are patients, whatever they look like

Stems = Mapping[str, Mapping[str, str]]
"""For each stem, its ids with their endings."""


def shared_stems(ids: Collection[str]) -> Iterator[list[str]]:
    """The sets of ids that seem to be one patient's.

    Patients are many and have a few slides each, with endings that recur. Classes, years and
    hospitals are few and have many slides, with serial numbers.
    """
    by_depth = defaultdict[int, dict[str, dict[str, str]]](lambda: defaultdict(dict))
    if 2 * sum(bool(_DIGEST.fullmatch(fold(name))) for name in ids) > len(ids):
        return
    for name in (name for name in ids if not _ONE_PATIENT.fullmatch(fold(name))):
        for depth, (stem, ending) in enumerate(stems_of(name)):
            by_depth[depth][stem][name] = ending
    for _, stems in sorted(by_depth.items()):
        shared = {stem: own for stem, own in stems.items() if len(own) > 1}
        for stem in _patients_among(shared, len(stems)) if shared and len(stems) > 1 else ():
            yield list(shared[stem])


def stems_of(name: str) -> Iterator[tuple[str, str]]:
    """Each way to cut an id into what could be its patient and an ending."""
    text = _LEADING.sub("", fold(name))
    for end in _END_OF_STEM.finditer(text):
        yield text[: end.start()], text[end.start() :].lstrip("-_. ")


def _patients_among(shared: Stems, stems: int) -> Iterator[str]:
    endings = {ending for own in shared.values() for ending in own.values()}
    is_crowd = len(shared) >= _CROWD * len(endings)
    are_many = stems >= max(3, median(map(len, shared.values())))
    for stem, own in shared.items():
        if _BATCH.search(stem):
            continue
        numbered = re.search(r"\d", stem) and not all(_is_serial(stem, e) for e in own.values())
        if re.search(f"{_PATIENT}$", stem) or is_crowd or (are_many and numbered):
            yield stem


def _is_serial(stem: str, ending: str) -> bool:
    """As in `2019_17`, `S19-1234` and `01-001`, where the stem is a date or a hospital."""
    if _DATE.search(stem):
        return bool(re.search(r"^\d|\d{3}", ending))
    return bool(re.match(r"[a-z]*\d{3}", ending) and not re.search(r"\d{3}", stem))
