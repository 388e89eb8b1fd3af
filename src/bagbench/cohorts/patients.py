"""Each slide's patient. One who is taken for two patients could be in training and test."""

import re
from collections import defaultdict
from collections.abc import Mapping

from bagbench.io.text import fold

# The patient's part of a slide's id, in the public archives that have a fixed form for it.
_BARCODE = re.compile(
    r"(TCGA-\w{2}-\w{4}|C3[LN]-\d{5}|GTEX-\w{4,5})(?=[-._])|patient_\d{3}(?=_node_)", re.IGNORECASE
)
# TCGA's go on with the kind of sample, which from 10 to 29 is no tumour, and then name parts of it.
_SAMPLE = re.compile(r"tcga-\w{2}-\w{4}-(\d\d)(?!\d)")
_PART = re.compile(r"([a-z](-\d\d([a-z](-\w{4}-\d\d)?)?)?)?")  # vial, portion, analyte, aliquot


def patient_key(case: str) -> str:
    """A key that is equal for `P1` and `p1`, and for `007` and a spreadsheet's `7`."""
    text = fold(case).removeprefix("'")
    if text.startswith("tcga."):  # as R writes it
        return text.replace(".", "-")
    return re.sub(r"^0*(\d+)(?:[.,]0)?$", r"\1", text)


def barcode_of(slide: str) -> str:
    return found[0] if (found := _BARCODE.match(slide)) else ""


def site_of(name: str) -> str:
    """The tissue source site in a TCGA barcode."""
    return found[1].upper() if (found := re.match(r"tcga-(\w{2})-\w{4}", patient_key(name))) else ""


def sample_key(cell: str) -> str:
    """A key that is equal for a TCGA sample and its parts, or "" for anything else."""
    found = _SAMPLE.match(key := patient_key(cell))
    return found[0] if found and _PART.fullmatch(key, found.end()) else ""


def owner_key(cell: str) -> str:
    """Of what a table names in place of slides: a sample or a patient."""
    return sample_key(cell) or patient_key(cell)


def owners_of(slide: str) -> list[str]:
    """The keys of the sample and the patient that a slide's barcode names."""
    sample = _SAMPLE.match(key := patient_key(slide))
    return list(filter(None, [sample and sample[0], barcode_of(key)]))


def is_barcode(cell: str) -> bool:
    """Whether it is that of a patient or a sample."""
    key = patient_key(cell)
    return bool(sample_key(cell)) or key == barcode_of(f"{key}_node_") != ""  # any archive's ending


def is_normal(slide: str) -> bool:
    return bool((sample := _SAMPLE.match(patient_key(slide))) and 10 <= int(sample[1]) < 30)


def find_patients(written: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """The patients that are known: from a slide's case as it is written, or else from its id."""
    coded = {slide: code for slide in written if not written[slide] and (code := barcode_of(slide))}
    called = {barcode_of(slide): case for slide, case in written.items() if case}
    cases = {slide: case for slide, case in written.items() if case}
    cases |= {slide: called.get(code, code) for slide, code in coded.items()}
    codes = {
        case: barcode_of(case) or barcode_of(patient_key(case)).upper() for case in cases.values()
    }
    samples = {case: code for case, code in codes.items() if code}
    if len(set(map(patient_key, codes))) > len({patient_key(codes[c] or c) for c in codes}):
        cases = {slide: samples.get(case, case) for slide, case in cases.items()}
        warnings.append("the cases are barcodes of samples, so each is cut to its patient's part.")
    spellings = defaultdict[str, dict[str, None]](dict)
    for case in cases.values():
        spellings[patient_key(case)][case] = None
    if coded:
        slide, code = next(iter(coded.items()))
        warnings.append(
            f"no patient is given for {len(coded)} slides, so their barcodes say whose they are: "
            f"{len(set(coded.values()))} patients, such as {code} for {slide}."
        )
    if twice := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        warnings.append(
            f"these are taken as one patient each: {'; '.join(twice)}. If they are two, rename one."
        )
    first = {key: next(iter(names)) for key, names in spellings.items()}
    return {slide: first[patient_key(case)] for slide, case in cases.items()}
