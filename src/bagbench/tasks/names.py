"""From the labels that people write to classes."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bagbench.io.errors import InputError, suggest
from bagbench.io.names import number
from bagbench.io.text import fold, parse_number
from bagbench.tasks.base import LabelSpec

MAX_CLASSES = 100

_SYNONYMS = {
    **dict.fromkeys(("tumor", "tumour", "positive", "pos", "true", "yes", "+"), "1"),
    **dict.fromkeys(("normal", "negative", "neg", "false", "no"), "0"),
}
_PRESENT = re.compile(
    r"tumou?r(al|ous)?|cancer(ous)?|carcinoma|malignan(t|cy)|neoplas(m|ia|tic)|metasta(s[ie]s|tic)"
    r"|lesion(al)?|dysplas(ia|tic)|abnormal|anomal(y|ous)|patholog(y|ic|ical)|diseased?|sick|case"
    r"|patient|affected|infected|mut(ant|ated|ation)?|altered|amp(lified)?|deleted|msi ?h?"
    r"|msi high|d ?mmr|mmrd|deficient|hrd|high|pos(itive)?|present|detected"
)
_ABSENT = re.compile(
    r"\b(normal|benign|healthy|c(on)?tro?l|wild ?type|wild|wt|mss|p ?mmr|mmrp|proficient|hrp|zero"
    r"|intact|(?<!triple )neg(ative)?|absent|none)\b|^(background|ok|stable|msi l(ow)?)$"
)
_INITIALS = {("n", "y"), ("f", "t"), ("l", "h"), ("n", "t")}  # the negative one first
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d]{2})(?=mut|wt|pos|neg)")  # as in IDHmut
_NOT = re.compile(r"^(?:non|not|no|without|un) ?(?=\w\w)|(?<=\w) ?free$")


def class_key(label: str) -> str:
    """The same text for every spelling of a label: `Tumor`, `tumour`, `1` and `1.0` are `1`."""
    return _SYNONYMS.get(key := _spelling(label), key)


def _spelling(label: str) -> str:
    """As `class_key`, but among many classes `normal`, `negative` and `0` may all differ."""
    if (text := fold(label)).isdecimal():
        return text.lstrip("0") or "0"  # a long code has more digits than a float
    value = parse_number(label)
    return text.replace("tumour", "tumor") if value is None else number(value)


def positive_of(one: str, other: str) -> str | None:
    """The one of two labels that holds something, as `cancer` does beside `control`, if either."""
    keys = {class_key(one): one, class_key(other): other}
    if len(keys) == 2 and all(parse_number(key) is not None for key in keys):
        low, high = sorted(keys, key=float)
        return keys[high] if float(low) <= 0 < float(high) else None
    for pair in _INITIALS:
        if keys.keys() == {*pair}:
            return keys[pair[1]]
    first, second = map(_words, (one, other))
    if ("0" in first[1:]) != ("0" in second[1:]) and first[:-1] == second[:-1]:  # as in `HER2 0`
        return one if "0" in second else other
    # Whole labels first, and then without the words that they share, as in `EGFR mutant`.
    for shared in (set(), {*first} & {*second}):
        ours, theirs = (" ".join(w for w in words if w not in shared) for words in (first, second))
        if lead := _presence(ours, theirs) - _presence(theirs, ours):
            return one if lead > 0 else other
    return next((keys[key] for key in keys if key != "0"), None) if "0" in keys else None


def _words(label: str) -> list[str]:
    signs = {"1": "positive", "0": "negative", "-": "negative"}
    text = signs.get(class_key(label)) or fold(_JOINT.sub(" ", label))
    text = re.sub(r"\+(ve)?\)?$", " positive", re.sub(r"[-−–](ve)?\)?$", " negative", text))
    return re.findall(r"[^\W_]+", text)


def _presence(words: str, others: str) -> int:
    """1 if the words say that something is there, -1 if they say that it is not, or else 0."""
    if words in ("non", "not", "no", "without", "un", "free"):
        return -1
    if (plain := _NOT.sub("", words)) != words and (
        meant := _presence(plain, "") or plain.replace(" ", "") == others.replace(" ", "")
    ):
        return -meant
    return -1 if _ABSENT.search(words) else int(bool(_PRESENT.fullmatch(words)))


@dataclass(frozen=True)
class ClassMapping:
    index: Mapping[str, int]  # by the label as written; those in no class are absent
    names: tuple[str, ...] = ("negative", "positive")
    remarks: Sequence[str] = ()


def sort_into_classes(places: Mapping[str, str], spec: LabelSpec) -> ClassMapping:
    """`places` has each label as it is written, and where it first stands."""
    many = len(set(map(class_key, places))) > 2 and not (spec.positive or spec.negative)
    found = _many(places, spec) if many and spec.stated else _two(places, spec)
    spellings = defaultdict[int, dict[str, str]](dict)
    for label, index in found.index.items():
        spellings[index].setdefault(_spelling(label), f"'{label}'")
    joined = [
        f"{' and '.join(written.values())} are one class."
        for written in spellings.values()
        if len(written) > 1
    ]
    return ClassMapping(found.index, found.names, joined)


def _many(places: Mapping[str, str], spec: LabelSpec) -> ClassMapping:
    names = {_spelling(label): label for label in reversed(list(places))}
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{spec.table}: there are {len(names)} labels, and at most {MAX_CLASSES} classes. "
            "Check `columns.label`, or set `task: regression` if they are measurements."
        )
    order = sorted(names, key=lambda key: (_value(key, math.inf), key))
    index = {label: order.index(_spelling(label)) for label in places}
    return ClassMapping(index, tuple(names[key] for key in order))


def _two(places: Mapping[str, str], spec: LabelSpec) -> ClassMapping:
    found = {class_key(label): label for label in reversed(list(places))}
    ones, zeros = (set(map(class_key, names)) for names in (spec.positive, spec.negative))
    if ones & zeros:
        raise InputError("`positive` and `negative` share a label. Keep it in one of them.")
    for name in (*spec.positive, *spec.negative):
        if class_key(name) not in found and len(found) > 1:
            raise InputError(
                f"{spec.table}: no slide has the label '{name}'. {suggest(name, places)}"
            )

    rest = found.keys() - ones - zeros
    if len(rest) > 2 - bool(ones) - bool(zeros) and not (ones and zeros):
        listed = [f"'{label}' ({places[label]})" for label in places if label in found.values()]
        raise InputError(
            f"{spec.table}: there are {len(found)} labels: {', '.join(listed)}. If each is a "
            "class, set the cohort's `task: classes`, without `positive` or `negative`; if they "
            "are measurements, `task: regression`. For two classes, correct them, or list them "
            "under `positive` and `negative`."
        )
    names = None
    if not ones and not zeros:
        if rest <= {"0", "1"}:
            ones, zeros, names = {"1"}, {"0"}, ClassMapping.names
        elif len(rest) == 2 and (said := positive_of(*found.values())):
            ones = {class_key(said)}
        else:  # the larger number, a known word's own class, or else the later in the alphabet
            ones = {max(rest, key=lambda key: (_value(key, 0.5), key))}
    ones = ones or rest
    zeros = zeros or rest - ones

    def name_of(keys: set[str], default: str) -> str:
        return "+".join(sorted(found.get(key, key) for key in keys)) or default

    of_key = {**dict.fromkeys(zeros, 0), **dict.fromkeys(ones, 1)}
    return ClassMapping(
        {label: of_key[key] for label in places if (key := class_key(label)) in of_key},
        names or (name_of(zeros, "negative"), name_of(ones, "positive")),
    )


def _value(key: str, otherwise: float) -> float:
    return otherwise if (value := parse_number(key)) is None else value
