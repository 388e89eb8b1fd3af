"""What the page and an archive may say of a run.

Free text can name anybody, so only wording that is known to name nobody gets through.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from bagbench.cohorts.files import FEATURE_SUFFIXES, FOREIGN_SUFFIXES, SLIDE_SUFFIXES
from bagbench.config.cohorts import BUCKET, SOURCES, Cohort

_WITHHELD = "withheld"

_WORD = r"""[^\s/\\,;'"`()]+"""
_FOLDER = rf"{_WORD}(?: \(?{_WORD}\)?){{0,3}}"
_START = rf"file:/|~(?:[a-z]\w*)?|\.\.|[A-Za-z]:|(?:(?<!:)[/\\])?[/\\]{_FOLDER}"
_PATH = re.compile(rf"""(?<![^\s'"`(\[=:])(?:{_START})(?:[/\\]+{_FOLDER})*[/\\]+{_WORD}""")

# Settings that hold a place or a column that is not used, and those that list slides.
_PLACES = {"path", "labels", "annotations", "masks", "splits", "weights", "folder", "bucket"}
_PLACES |= {"images"}
_UNUSED = "ignore"
_SLIDE_LISTS = {"slides", "partly_outlined", "examples"}
# The digest of any other file could confirm a guess at what it holds, such as a list of ids.
_UNGUESSABLE = (*FEATURE_SUFFIXES, *SLIDE_SUFFIXES, *FOREIGN_SUFFIXES, ".safetensors", ".pth")

_CAUSES = re.compile(
    "unlabelled|in neither class|it has a time or a status, but not both|it has no file"
    "|counts as no label|normal tissue by its barcode"
    "|cannot be (?:opened|read)|has a damaged tile|a format that OpenSlide cannot read"
    "|no tissue was found|it states no scale|NaN or infinite|far beyond its other values"
    "|it differs from most slides in its (?:number of features|encoder and scale|positions|columns"
    "|scale|kind of features)|its rows are augmented|nothing says which is the original"
    "|so that their scales can be compared|patches lie where another does|each counts once"
    "|tissue looks like (?:pen marks|tinted glass)|tissue is too faint to be found"
    "|tissue (?:may be|was left out as) pen marks"
    "|its mask lies on glass|has outlines in unknown groups|its patches have no positions"
    "|it seems to be a localiser|has a (?:missing|doubled) slice|is 4D|is on another grid"
    "|it is too large|it is blank|its orientation is damaged|states no (?:position|orientation)"
    "|has colour or complex voxels|its slices lie in several planes|of another modality"
    "|not in Hounsfield units|it lacks the sequence|its slice labels do not fit it"
    "|under half a `region`|it has no mask or slice labels|it was scanned in another plane"
    "|left out as localisers"
    "|another slide has the same features"
    "|positive, but its outlines mark no patch as tumour|negative, but its outlines mark tumour"
)
_ROLE = r"`[^`]*` (?:is the \w+(?: otherwise)?|marks the event|marks censoring)"
_TABLE = re.compile(rf"^In [^`]+, (?={_ROLE})")
_MORE = "The `check` target has more, which may name slides."
_SENTENCES = re.compile(
    rf"In the table, {_ROLE}(?:, {_ROLE})*\.|\d+ rows have no slide\.|{re.escape(_MORE)}"
    r"|Its rows are patients, and \d+ of them have no file that is named after them\."
    r"|\d+ slides of normal tissue do not take their patient's label\."
    r"|The files are named after `[^`]*`, so that is the \w+\."
    r"|Each slide's label is the name of its folder\.|Its \d+ features are (?:(?!\. ).)+\."
    r"|(?:Positions|Instance labels) are from `[^`]*`(?: and `[^`]*`)*\."
    r"|A bag is positive if one of its instances is\.|'[^']*'(?: and '[^']*')+ are one class\."
    r"|In `[^`]*`, [^,]+ is the event, and [^,]+ is censored\."
    r"|'[^']*' is the positive class, (?:by its name|as lesions are marked in its slides alone)\."
    r"|Nothing says which class is positive, so probabilities are of '[^']*'\."
)


def cohorts_in(settings: Mapping[str, Any]) -> dict[str, Cohort]:
    """From resolved settings. They are not validated again, which would look for users' models."""
    listed = (settings.get("slides") or {}).get("cohorts", ())
    return {c["name"]: SOURCES[c["source"]].model_construct(**c) for c in listed}


def private_cohorts(settings: Mapping[str, Any]) -> set[str]:
    """Those whose ids are not public. A table of your own for public bags may name patients."""
    cohorts = cohorts_in(settings)
    return {
        name
        for name, cohort in cohorts.items()
        if not cohort.is_public or cohort.labels != cohorts[cohort.bags_of or name].labels
    }


def without_paths(text: str) -> str:
    """Without any path that starts outside the working directory."""
    return _PATH.sub(f"({_WITHHELD})", text)


def cause_of(reason: str) -> str:
    """The kinds of trouble in a slide's `reason`, without the files and values that it quotes."""
    return reason and ("; ".join(dict.fromkeys(_CAUSES.findall(reason))) or "another reason")


def shared_sentences(interpretation: Sequence[str]) -> list[str]:
    """Of the sentences on how a cohort was read, those that name only columns and labels."""
    sentences = [_TABLE.sub("In the table, ", sentence) for sentence in interpretation]
    known = [sentence for sentence in sentences if _SENTENCES.fullmatch(sentence)]
    return known if known == sentences else [*known, _MORE]


def shared_settings(settings: Mapping[str, Any], hide_ids: bool) -> dict[str, Any]:
    """Equal values get equal stand-ins, so the settings still validate and plan the same page."""
    numbers: dict[str, int] = {}
    hidden = {*_PLACES, _UNUSED, *(_SLIDE_LISTS if hide_ids else ())}

    def shared(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            has_own_keys = key in ("options", "outline_groups")
            return {k: shared("" if has_own_keys else k, inner) for k, inner in value.items()}
        if isinstance(value, list):
            return [shared(key, inner) for inner in value]
        if not isinstance(value, str) or value == BUCKET:
            return value
        if key not in hidden and not value.startswith(("/", "~")) and not _PATH.search(value):
            return value
        scheme = "https://" if key == "bucket" else ""
        return f"{scheme}{_WITHHELD}-{numbers.setdefault(value, len(numbers) + 1)}"

    return dict(shared("", settings))


def shared_provenance(made: Mapping[str, Any], private: Collection[str]) -> dict[str, Any]:
    """Files are named after slides, so a `private` cohort keeps only digests that name nobody."""

    def is_shared(file: str) -> bool:
        top, *rest = file.split("/")
        if top == "slides" and rest[1:] == ["slides.csv"]:  # it has the columns that were not used
            return False
        is_public = top in ("synthetic", "gap") or (top == "slides" and rest[0] not in private)
        return is_public or not private or file.endswith(".safetensors")

    tables = " ".join(t for c in cohorts_in(made["settings"]).values() for t in c.label_tables)
    sources = [
        s | {"file": _WITHHELD} if s["file"] in tables else s for s in made.get("sources", ())
    ]
    if private:
        kinds = sorted((s["sha256"], PurePath(s["file"]).suffix.lower()) for s in sources)
        sources = [{"file": _WITHHELD + k, "sha256": d} for d, k in kinds if k in _UNGUESSABLE]
    return {
        **made,
        "settings": shared_settings(made["settings"], bool(private)),
        "sources": sources,
        "files": {file: digest for file, digest in made["files"].items() if is_shared(file)},
        "unrecorded": sorted(f if is_shared(f) else _WITHHELD for f in made["unrecorded"]),
    }
