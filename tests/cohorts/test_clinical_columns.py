"""Sites, covariates and subgroups, as label tables have them."""

import pytest

from bagbench.cohorts.clinical import read_clinical
from bagbench.cohorts.inventory import LESIONS, Inventory, Slide
from bagbench.config.cohorts import parse_cohort
from bagbench.io.errors import InputError

AGES = [str(age) for age in range(40, 60)]


def read(table, ids=None, patients=None, **settings):
    rows = [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    ids = ids or [f"s{index}" for index in range(len(rows))]
    slides = [
        Slide(s, p, 0, columns=row) for s, p, row in zip(ids, patients or ids, rows, strict=True)
    ]
    cohort = {"name": "c", "source": "features", "path": "in", "labels": "t.csv", **settings}
    found = Inventory(tuple(slides), LESIONS, headers={"label": "Subtype"})
    return read_clinical(parse_cohort(cohort), found)


def test_the_site_is_the_named_column_or_a_usual_one_or_in_the_barcodes():
    ids, table = ["TCGA-A1-0001-01Z", "tcga-b2-0002-01Z"], {"site": ["lung", "liver"]}
    assert list(read(table).sites.values()) == ["lung", "liver"]
    assert list(read(table, ids).sites.values()) == ["A1", "B2"]
    assert read(table | {"medical_center": ["1", "1.0"]}, ids).sites == dict.fromkeys(ids, "1")
    assert read(table, ids, columns={"site": "Site"}).site_source == "`Site`"
    assert not read({"age": ["1", "2"]}).sites


def test_blanks_and_words_for_unknown_are_missing_and_spellings_are_one_level():
    table = {
        "age_years": ["61,5", "", "[Not Available]", "unknown", "-999", "70"],
        "therapy": ["None", "Chemo", "chemo", "NA", "not reported", "None"],
        "grade": ["1", "2", "2b", "1", "2", "1"],
    }
    names = ["Age (years)", "Therapy", "grade"]
    found = read(table, columns={"covariates": names}, missing_values=[-999]).covariates
    assert found["Age (years)"] == {"s0": 61.5, "s5": 70}
    assert found["Therapy"] == {"s0": "None", "s1": "Chemo", "s2": "Chemo", "s5": "None"}
    assert set(found["grade"].values()) == {"1", "2", "2b"}


def test_a_site_of_digits_is_no_measurement():
    found = read({"centre": AGES[:3]}, columns={"subgroups": "centre"})
    assert list(found.subgroups["centre"].values()) == AGES[:3]


@pytest.mark.parametrize(
    ("cells", "name", "message"),
    [
        ([*AGES, ">89"], "age", r"t.csv, `age`, row of 's20': '>89' is no number"),
        ([*AGES, "999"], "age", r"999 looks like a code for no value.*missing_values: \[999\]"),
        ([f"MRN-{age}" for age in AGES], "age", "it has 20 different texts, as an id"),
        (["", "NA"], "age", "which is empty"),
        (AGES, "agee", "there is no such column. Did you mean 'age'"),
        (AGES, "subtype", "which is this cohort's `label`"),
    ],
)
def test_a_doubtful_covariate_is_refused(cells, name, message):
    with pytest.raises(InputError, match=message):
        read({"age": cells}, columns={"covariates": [name]})


def test_a_date_of_birth_is_refused_however_many_slides_a_patient_has():
    dates = [f"19{age}-01-01" for age in AGES] * 3
    with pytest.raises(InputError, match="20 different texts"):
        read({"born": dates}, patients=dates, columns={"subgroups": "born"})


def test_a_patients_bag_needs_one_value():
    settings = {"patients": ["p", "p"], "unit": "patient", "columns": {"covariates": "age"}}
    assert read({"age": ["50", ""]}, **settings).covariates == {"age": {"s0": 50}}
    with pytest.raises(InputError, match="differs between the slides of p"):
        read({"age": ["50", "51"]}, **settings)
