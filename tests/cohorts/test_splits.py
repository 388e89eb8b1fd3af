"""The four kinds of split, and what planning refuses."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from bagbench.cohorts.fold_plan import plan_folds
from bagbench.cohorts.inventory import LESIONS, Inventory, Slide
from bagbench.cohorts.splits import Member, Recipe
from bagbench.config.slides import Slides, Split
from bagbench.io.errors import InputError
from bagbench.tasks import TWO_CLASSES


def patients(positive, negative, slides_each=1, **more):
    """A positive patient has one positive slide; the rest are negative."""
    return Inventory(
        tuple(
            Slide(
                f"s{patient}_{node}",
                f"p{patient}",
                int(patient < positive and node == 0),
                part="test" if patient % 4 == 0 else "train",
                columns={"hospital": f"h{patient % 5}"},
            )
            for patient in range(positive + negative)
            for node in range(slides_each)
        ),
        task=LESIONS,
        **more,
    )


def plan(inventory, cohort=None, **settings):
    cohorts = [{"name": "lung", "source": "features", "path": "x", **(cohort or {})}]
    study = Slides(cohorts=[own | {"protocol": "published"} for own in cohorts], **settings)
    planned = plan_folds(study, study.cohorts[0], inventory)
    return [recipe.fold(planned.members) for recipe in planned.recipes], planned.description


def ids(members):
    return {member.slide_id for member in members}


def split_file(path, **parts):
    rows = [f"{slide},{part}" for part, slides in parts.items() for slide in slides.split()]
    path.write_text("\n".join(["slide_id,split", *rows]))
    return {"splits": str(path)}


@given(
    st.sampled_from(["draws", "kfold", "official"]),
    st.integers(8, 30),
    st.integers(8, 30),
    st.sampled_from([1, 5]),
    st.integers(0, 100),
)
def test_no_patient_is_in_two_parts_and_each_part_has_both_classes(kind, pos, neg, each, seed):
    inventory = patients(pos, neg, each)
    for fold in plan(inventory, folds=4, split={"kind": kind, "seed": seed})[0]:
        slides = [member.slide_id for part in fold.values() for member in part]
        assert sorted(slides) == sorted(inventory.by_id)
        assert sum(len({member.case_id for member in part}) for part in fold.values()) == pos + neg
        assert all({member.label for member in part} == {0, 1} for part in fold.values())


def test_draws_are_stratified_80_10_10_and_a_further_draw_changes_no_other():
    folds, description = plan(patients(160, 239))
    assert description == "10 draws by patient"
    for fold in folds:
        counts = {part: Counter(m.label for m in members) for part, members in fold.items()}
        assert counts == {"train": {1: 128, 0: 191}, "val": {1: 16, 0: 24}, "test": {1: 16, 0: 24}}
    assert len({frozenset(ids(fold["test"])) for fold in folds}) == 10
    assert plan(patients(160, 239), folds=3)[0] == folds[:3]


def test_kfold_tests_every_slide_once_in_even_folds():
    inventory = patients(13, 24, 2)
    folds, description = plan(inventory, folds=5, split={"kind": "kfold"})
    assert description == "5-fold by patient"
    assert sorted(m.slide_id for fold in folds for m in fold["test"]) == sorted(inventory.by_id)
    assert np.ptp([len(fold["test"]) for fold in folds]) == 2  # one patient
    assert np.ptp([sum(m.label for m in fold["test"]) for fold in folds]) == 1


def test_the_official_test_set_is_the_same_in_every_fold():
    inventory = patients(20, 20)
    folds, _ = plan(inventory, folds=3, split={"kind": "official"})
    official = {slide.id for slide in inventory.slides if slide.part == "test"}
    assert [ids(fold["test"]) for fold in folds] == [official] * 3
    assert ids(folds[0]["val"]) != ids(folds[1]["val"])


def test_grouping_by_hospital_leaves_one_out():
    settings = {"folds": 5, "split": {"kind": "kfold"}}
    folds, description = plan(patients(20, 20), {"group_by": "hospital"}, **settings)
    assert description == "5-fold by hospital"
    for fold in folds:
        sizes = {part: len({member.group for member in members}) for part, members in fold.items()}
        assert sizes == {"train": 3, "val": 1, "test": 1}


@pytest.mark.parametrize(
    ("positive", "settings", "message"),
    [
        (2, {}, "'tumour' slides from only 2 patients, and needs 3"),
        (2, {"split": {"kind": "kfold"}}, "'tumour' slides from only 2 patients, and needs 10"),
        (6, {"split": {"kind": "kfold"}}, "Set slides.folds to 6 or fewer"),
        (0, {}, "'tumour' slides from only 0 patients"),
        (
            3,
            {"split": {"kind": "kfold"}, "folds": 2},
            "no 'tumour' slide in the val part of fold 0",
        ),
        (9, {"split": {"kind": "kfold"}, "folds": 1}, "at least 2 folds"),
    ],
)
def test_too_few_patients_are_refused_with_the_cause(positive, settings, message):
    with pytest.raises(InputError, match=message):
        plan(patients(positive, 30), **settings)


def test_a_cohort_without_an_official_split_is_refused():
    inventory = Inventory(tuple(Slide(str(i), str(i), i % 2) for i in range(20)), task=TWO_CLASSES)
    with pytest.raises(InputError, match="'lung' has no official test set"):
        plan(inventory, split={"kind": "official"})


def test_a_model_that_needs_positions_is_refused_without_them():
    inventory = patients(9, 9, has_positions=False)
    with pytest.raises(InputError, match="no positions, which bayes_mil_apcrf cannot do without"):
        plan(inventory)
    assert len(plan(inventory, models=["clam", "bayes_mil_sdpr"])[0]) == 10


@pytest.fixture
def leaky(tmp_path):
    """Patient p0 is in training and in the test set. Patients p0 to p3 are positive."""
    return split_file(
        tmp_path / "splits_0.csv",
        train="s0_1 s1_0 s1_1 s4_0",
        val="s2_0 s5_0",
        test="s0_0 s3_0 s6_0",
    )


def test_an_overlap_in_the_users_split_is_refused_with_its_counts_and_settings(leaky):
    with pytest.raises(InputError, match=r"(?s)splits_0.csv.*split\.overlap.*fold 0: 1 \(p0\)"):
        plan(patients(4, 4, 2), leaky)


@pytest.mark.parametrize(
    ("overlap", "kept", "remark"), [("drop", False, "trimmed"), ("keep", True, "OVERLAP")]
)
def test_an_overlap_is_dropped_from_training_or_kept_and_flagged(leaky, overlap, kept, remark):
    (fold,), description = plan(patients(4, 4, 2), leaky, split={"overlap": overlap})
    assert ids(fold["test"]) == {"s0_0", "s3_0", "s6_0"}
    assert ("s0_1" in ids(fold["train"])) == kept
    assert remark in description
    assert "slides in no split: 7" in description


def test_listed_slides_without_a_file_are_refused_or_dropped(tmp_path):
    cohort = split_file(tmp_path / "s.csv", train="s0_0 s1_0 s3_0 s4_0 gone", test="s2_0 s5_0")
    with pytest.raises(InputError, match=r"1 of the 7 listed slides .* gone\. .*missing: drop"):
        plan(patients(3, 3), cohort)
    (fold,), description = plan(patients(3, 3), cohort, split={"missing": "drop"})
    assert description == "1 given split by patient; absent slides dropped: 1"
    assert [len(fold[part]) for part in ("train", "val", "test")] == [2, 2, 2]


def test_folds_takes_the_first_so_many_files(tmp_path):
    for index in (0, 2, 10):
        test = {0: "s0_0 s3_0", 2: "s1_0 s4_0", 10: "s2_0 s5_0"}[index]
        train = " ".join(set(patients(3, 3).by_id) - set(test.split()))
        split_file(tmp_path / f"splits_{index}.csv", train=train, test=test)
    folds, _ = plan(patients(3, 3), {"splits": str(tmp_path)}, folds=2)
    assert [ids(fold["test"]) for fold in folds] == [{"s0_0", "s3_0"}, {"s1_0", "s4_0"}]


def test_a_published_split_of_camelyon16(real_data):
    rows = (real_data / "camelyon16" / "reference.csv").read_text().splitlines()[1:]
    labels = {row.split(".")[0]: int("normal" not in row.split(",")[1]) for row in rows}
    inventory = Inventory(
        tuple(Slide(name, name, label) for name, label in labels.items()), task=TWO_CLASSES
    )
    (fold,), _ = plan(inventory, {"splits": str(real_data / "camelyon16" / "transmil_fold0.csv")})
    assert [len(fold[part]) for part in ("train", "val", "test")] == [216, 54, 129]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": {"val": 0.5, "test": 0.5}}, "nothing to train on"),
        ({"models": ["clam"], "heatmaps": {"models": ["dsmil"]}}, "not among `models`"),
        ({"predict": {"cohorts": ["lunk"]}}, "Did you mean 'lung'"),
        ({"overrides": [{"models": ["clam_t"], "options": {"temperature": 2}}]}, "grid axis"),
        ({"overrides": [{"models": ["transmil_nystrom"], "options": {"heads": 7}}]}, "divide"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        plan(patients(9, 9), **settings)


def test_a_model_has_only_its_own_grid_axes():
    study = Slides(cohorts=[{"name": "demo", "source": "demo"}], grid={"lr": [1e-4, 1e-3]})
    cells = {model: len(study.training(model).cells) for model in study.models}
    assert [cells[m] for m in ("logistic", "clam", "clam_t", "bayes_mil_vis")] == [1, 2, 8, 2]
    assert {1e-12, 1e-6} < {cell["attention_kl"] for cell in study.training("bayes_mil_sdpr").cells}
    options = study.training("bayes_mil_vis.ensemble").spec.options
    assert (options["posterior"], options["samples"]) == ("ensemble", 4)


@pytest.mark.parametrize("fold", range(5))
def test_hospitals_of_unequal_size_validate_on_about_their_share_of_each_label(fold):
    sizes = [2, 3, 3, 4, 4, 5, 6, 8, 10, 12, 20, 25, 30, 40, 50, 60]
    members = [
        Member(f"{site}_{i}", f"{site}_{i}", str(site), int(i % 4 == 0))
        for site, size in enumerate(sizes)
        for i in range(size)
    ]
    recipe = Recipe("c", Split(val=0.15), fold, 5, task=TWO_CLASSES, ignores_names=True)
    parts = recipe.fold(members)
    share = len(parts["val"]) / (len(parts["val"]) + len(parts["train"]))
    assert share == pytest.approx(0.15 / 0.8, abs=0.04)
