"""What a label means: which class is positive, and which numbers are none."""

from pathlib import Path

import numpy as np
import pytest

import bagbench
from bagbench.io.errors import InputError
from bagbench.plan.run import Plan
from bagbench.tasks.names import positive_of
from bagbench.tasks.numbers import placeholders
from tests.cohorts.test_leaks import IDS, encoded, write
from tests.cohorts.test_tables import noise, save, touch

pytestmark = pytest.mark.usefixtures("empty_folder")

PAIRS = [
    *("cancer/control", "mutant/wild-type", "MSI/MSS", "malignant/benign", "case/control"),
    *("responder/non-responder", "MSIH/nonMSIH", "MUSK/NON-MUSK", "EGFR_mut/EGFR_WT", "AD/CTRL"),
    *("HER2+/HER2-", "ER positive/ER negative", "abnormal/normal", "dMMR/pMMR", "MSI-H/MSI-L"),
    *("high grade/low grade", "methylated/unmethylated", "unstable/stable", "Y/N", "1/-1", "2/0"),
    *("recurrence/no recurrence", "disease/disease-free", "cancer/noncancerous", "tumour/stroma"),
    *("adenoma/normal tissue", "non-normal/normal", "Mutated/Not mutated", "metastasis/primary"),
    *("HER2-low/HER2-zero", "HER2 low/HER2 0", "triple negative/non-triple negative", "not ok/ok"),
    *(
        "with fibrosis/without fibrosis",
        "Alzheimer/Healthy Control",
        "benign/normal",
        "IDHmut/IDHwt",
    ),
]


@pytest.mark.parametrize("pair", PAIRS)
def test_names_say_which_class_is_positive(planned, pair):
    positive, negative = pair.split("/")
    assert positive_of(positive, negative) == positive_of(negative, positive) == positive
    touch(IDS)
    found, _ = planned(labels=save(slide_id=IDS, label=[positive, negative] * 12))
    assert (found.task.names, found.slides[0].label) == ((negative, positive), 1)
    assert not found.positive_is_guessed
    assert not found.warnings


@pytest.mark.parametrize(
    "pair",
    [
        *("LUAD/LUSC", "1/2", "M/F", "A/B", "adenocarcinoma/squamous cell carcinoma"),
        *("nodular/unusual", "triple negative/other", "stable disease/complete response"),
    ],
)
def test_where_they_do_not_it_is_a_guess_in_every_kind_of_cohort(config, pair):
    touch(IDS)
    settings = config(labels=save(slide_id=IDS, label=pair.split("/") * 12))
    noise(label=np.repeat(pair.split("/"), 100)).to_csv("i.csv", index=False)
    settings["slides"]["cohorts"] += [
        {"name": "again", "bags_of": "c"},
        {"name": "table", "source": "features", "path": "i.csv"},
        {"name": "told", "bags_of": "c", "positive": pair.split("/")[0]},
    ]
    found = list(map(Plan(settings).cohorts.inventory, ("c", "again", "table", "told")))
    assert [own.positive_is_guessed for own in found] == [True, True, True, False]
    assert not found[0].warnings


def test_python_asks_for_a_model_that_must_know():
    write(encoded(24))
    train, val, _ = bagbench.read_cohort("in", save(slide_id=IDS, label=["a", "b"] * 12)).split()
    with pytest.raises(InputError, match="scan must know"):
        bagbench.fit_slides("scan", train, val)


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a"), ("low", "high")])
def test_the_class_whose_patches_are_marked_is_positive(planned, names):
    def mark(slides):
        Path("in/patch_labels").mkdir(exist_ok=True)
        for slide in IDS:
            np.save(f"in/patch_labels/{slide}.npy", np.arange(12) < (slide in slides))

    write(encoded(24), folder="in/features")
    table = save(slide_id=IDS, label=names * 12)
    mark(IDS[::2])
    found, _ = planned(labels=table)
    assert (found.task.names, found.positive_is_guessed) == (names[::-1], False)
    assert [slide.label for slide in found.slides] == [1, 0] * 12
    with pytest.raises(InputError, match="in the negative slides alone"):
        planned(labels=save("digits.csv", slide_id=IDS, label=[0, 1] * 12))
    mark(IDS)
    assert planned(labels=table, positive=names[1])[0].task.names == names
    with pytest.raises(InputError, match="marked in slides of both 'x' and 'y'"):
        planned(labels=save(slide_id=IDS, label=["x", "y"] * 12))


GENERATOR = np.random.default_rng(0)
AGES, DAYS = GENERATOR.integers(25, 91, 286).tolist(), GENERATOR.integers(0, 4000, 286).tolist()
SCORES, GRADES = GENERATOR.normal(size=286).tolist(), [0, 1, 2, 3] * 20


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((AGES, [code]) for code in (-999, 999, -1, -9, 888, 9999.99, -32768, 1e30, 0)),
        *((SCORES, [code]) for code in (-99, -99.9, 99, -1000)),
        *((DAYS, [code]) for code in (9999, 99999, -1)),
        (AGES, [-999, -888, 998, 999]),
        (GRADES, [9]),
        (GRADES, [-9, 99]),
        ([1000 * score for score in SCORES], [-999]),
    ],
)
def test_codes_for_no_value(values, codes):
    assert placeholders(values + codes * 3) == codes


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 99],
        [*DAYS, 999, 888, 0, 0, 0],
        [*SCORES, -1, 0, 0, 0],
        [-1, 0, 1, 2] * 9,
        list(range(10)) * 9,
        [0] * 50 + list(range(5, 100)),
        [10.0**power for power in range(9)] * 5,
        [0, 5, 10, 20, 50, 99, 100] * 9,
    ],
)
def test_values_that_only_resemble_them(values):
    assert placeholders(values) == []


def test_a_code_among_numbered_classes_is_no_class(planned):
    touch(IDS)
    table = save(slide_id=IDS, label=[1, 2, 3] * 7 + [-999] * 3)
    with pytest.raises(InputError, match="-999 looks like a code for no value"):
        planned(labels=table, task="classes")
    found, _ = planned(labels=table, task="classes", missing_values=[-999])
    assert found.task.names == ("1", "2", "3")


@pytest.mark.parametrize(("task", "column"), [("regression", "label"), ("survival", "time")])
def test_a_code_is_refused_until_the_user_says_what_it_is(planned, task, column):
    touch(IDS)
    table = save(slide_id=IDS, event=[0, 1] * 12, **{column: [9999, 9999.0, *AGES[:22]]})
    with pytest.raises(InputError, match=r"row 2, 3: 9999 looks.*`missing_values: \[9999\]`"):
        planned(labels=table, task=task)
    assert len(planned(labels=table, task=task, missing_values=[9999, 0])[0].labelled) == 22
    assert len(planned(labels=table, task=task, real_values=9999)[0].labelled) == 24
