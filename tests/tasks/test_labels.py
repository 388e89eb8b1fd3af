"""From a table's columns to each task's labels and splits."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagbench.cohorts.find import take_inventory
from bagbench.cohorts.splits import Member, Recipe
from bagbench.config.cohorts import parse_cohort
from bagbench.config.root import check_config
from bagbench.config.slides import Split
from bagbench.io.errors import InputError, abridged
from bagbench.plan.faults import all_faults
from bagbench.plan.run import Plan
from tests.support.planted_tasks import TASKS, planted


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def take(header, *rows, **settings):
        Path("s").mkdir(exist_ok=True)
        for index in range(len(rows)):
            Path(f"s/{index:02}.svs").touch()
        lines = [f"slide_id;{header}", *(f"{index:02};{row}" for index, row in enumerate(rows))]
        Path("t.csv").write_text("\n".join(lines), encoding="utf-8")
        return take_inventory(
            parse_cohort(
                {"name": "c", "source": "slides", "path": "s", "labels": "t.csv", **settings}
            )
        )

    return take


def labels(found):
    return [slide.label for slide in found.slides]


@pytest.mark.parametrize(
    ("cells", "names", "expected"),
    [
        ("10 2 2.0 1 NA", ("1", "2", "10"), [2, 1, 1, 0, None]),
        ("b A a c", ("A", "b", "c"), [1, 0, 0, 2]),
        ("normal 0 1 2", ("0", "1", "2", "normal"), [3, 0, 1, 2]),
        ("Tumor 1 normal", ("negative", "positive"), [1, 1, 0]),
    ],
)
def test_classes(read, cells, names, expected):
    found = read("Grade", *cells.split(), task="classes", columns={"label": "grade"})
    assert (found.task.names, labels(found)) == (names, expected)


def test_a_missing_number_leaves_its_slide_out_and_is_counted(read):
    found = read("label", "1,5", "[Not Available]", "−2", "", task="regression")
    assert labels(found) == [1.5, None, -2, None]
    assert "2 unlabelled, and left out of this task" in found.warnings[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (">89 4", "row 2: '>89' is no number"),
        ("inf 4", "'inf' is no number"),
        ("1,200 950", "decimals or thousands"),
        ("1.200 950", "decimals or thousands"),
        ("1.5 2,5", "different decimal marks"),
        ("3 3", "every value is the same"),
    ],
)
def test_an_unclear_number_is_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read("label", *cells.split(), task="regression")


def test_a_placeholder_among_numbers_is_refused(read):
    with pytest.raises(InputError, match="-999 looks like a code for no value"):
        read("label", "40", "-999", "61", task="regression")


@pytest.mark.parametrize(
    ("role", "header", "cells"),
    [
        ("event", "os", "1 0"),
        ("censored", "os", "0.0 1.0"),
        ("censored", "censorship", "FALSE TRUE"),
        ("event", "OS_STATUS", "1:DECEASED 0:LIVING"),
        ("event", "vital_status", "Dead Alive"),
        ("censored", "vital_status", "Dead Alive"),
        ("event", "outcome", "Relapse Relapse-free"),
        ("event", "outcome", "event no_event"),
        ("event", "DFS_STATUS", "1:Recurred/Progressed 0:DiseaseFree"),
        ("censored", "progression_free", "0 1"),
        ("event", "not_censored", "1 0"),
        ("event", "progression_free_survival_status", "1 0"),
    ],
)
def test_every_form_of_a_status_gives_the_same_events_and_says_so(read, role, header, cells):
    dead, alive = cells.split()
    rows = f"3;{dead}", f"4,5;{alive}", f";{dead}"
    found = read(f"days;{header}", *rows, task="survival", columns={"time": "days", role: header})
    assert [(s.label, s.time) for s in found.slides] == [(1, 3), (0, 4.5), (None, None)]
    assert f"In `{header}`, {dead} is the event, and {alive} is censored." in found.interpretation


@pytest.mark.parametrize(
    ("header", "row", "columns", "message"),
    [
        ("time;censorship", "3;1", {"event": "censorship"}, "its name says the opposite"),
        ("time;isDead", "3;1", {"censored": "isDead"}, "its name says the opposite"),
        ("time;event_free", "3;1", {"event": "event_free"}, "its name says the opposite"),
        ("time;not_censored", "3;1", {"censored": "not_censored"}, "its name says the opposite"),
        ("time;event", "3;alive with recurrence", {}, "is no status"),
        ("time;os", "3;1:DECEASED", {"censored": "os"}, "contradicts `columns.censored`"),
        ("time;status", "3;2", {"event": "status"}, "'2' is no status"),
        ("time;status", "3;1", {}, "Set `columns.event` or `columns.censored`"),
        ("time;event;censored", "3;1;1", {}, "it has both"),
        ("time;event", "-3;1", {}, "before the start"),
        ("time;event", "3;1", {"time": "tme"}, "names no column: 'tme'. Did you mean 'time'"),
    ],
)
def test_event_and_censored_cannot_be_mixed_up(read, header, row, columns, message):
    with pytest.raises(InputError, match=message):
        read(header, row, task="survival", columns=columns)


def test_a_patient_with_two_labels_makes_no_bag(read):
    with pytest.raises(InputError, match="the patient 'p' has slides with different labels"):
        read("case_id;label", "p;0", "p;1", unit="patient")
    with pytest.raises(InputError, match="needs to know the patients"):
        read("label", "0", "1", unit="patient")


@given(st.sampled_from(list(TASKS)), st.integers(30, 80), st.integers(0, 50))
def test_folds_test_each_patient_once_and_sizes_are_nested(kind, count, seed):
    own, task = planted(count, seed)[1][kind], TASKS[kind]
    values = own[:, 1] if kind == "survival" else own
    members = [Member(f"s{i}{j}", f"p{i}", f"p{i}", values[i]) for i in range(count) for j in "ab"]
    recipes = [
        Recipe("c", Split(kind="kfold", seed=seed), index, 3, task=task) for index in range(3)
    ]
    folds = [recipe.fold(members) for recipe in recipes]
    assert sorted(member for fold in folds for member in fold["test"]) == sorted(members)
    small, large = (recipes[0].subset(folds[0]["train"], size) for size in (5, 12))
    assert (len(small), len(large)) == (10, 24)
    assert set(small) < set(large) < set(folds[0]["train"])


FIRST = {"name": "a", "source": "features", "path": "x", "labels": "t.csv", "positive": "LUSC"}


def test_bags_of_inherits_all_but_the_other_label():
    first = FIRST | {"columns": {"case_id": "Who", "label": "Type"}, "mpp": 0.5}
    others = [{"name": "b", "bags_of": "a", "task": "survival", "columns": {"time": "T"}}]
    others += [{"name": "c", "bags_of": "b", "unit": "patient"}]
    settings = check_config({"slides": {"cohorts": [first, *others]}})
    last = settings.slides.cohorts[2]
    assert (last.bags_of, last.path, last.mpp, last.positive) == ("a", "x", 0.5, [])
    assert (last.task, last.columns.named) == ("survival", {"case_id": "Who", "time": "T"})
    dumped = settings.model_dump(mode="json")
    assert check_config(dumped).model_dump(mode="json") == dumped


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"bags_of": "z"}, "names no earlier cohort"),
        ({"bags_of": "a", "path": "y"}, "cannot have another `path`"),
        ({"bags_of": "a", "columns": {"time": "T"}}, "is for `task: survival`"),
        (FIRST | {"task": "regression"}, "no effect on regression"),
        (
            {"bags_of": "a", "task": "survival", "columns": {"event": "E", "censored": "C"}},
            "Keep one",
        ),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused(second, message):
    with pytest.raises(InputError, match=message):
        check_config({"slides": {"cohorts": [FIRST, second | {"name": "b"}]}})


def test_all_faults_come_in_one_run_with_a_few_examples_of_each(read):
    read("label", *["1", "0"] * 150)
    twice = "".join(f"\n{index:02};{index % 2}" for index in range(300))
    Path("t.csv").write_text(Path("t.csv").read_text() + twice + "\ngone;1")
    cohorts = [{"name": "a", "source": "slides", "path": "s", "labels": "t.csv"}]
    cohorts += [{"name": "b", "source": "slides", "path": "nowhere", "labels": "none.csv"}]
    values = {"slides": {"cohorts": cohorts, "epoch": 3, "folds": "many"}}
    with pytest.raises(InputError) as first:
        check_config(values)
    whole = all_faults(first.value, values)
    shown = abridged(whole)
    assert whole.count("two labels") == 300
    assert (shown.count("two labels"), len(shown) < 2000) == (3, True)
    for fault in ("key 'epoch'", "slides.folds", "for 'gone'", "nowhere:", "none.csv:", "297 more"):
        assert fault in shown


def test_a_second_questions_fault_comes_with_the_configs(read):
    read("label;age", "1;50", "0;60")
    cohorts = [{"name": "a", "source": "slides", "path": "s", "labels": "t.csv"}]
    cohorts += [{"name": "b", "bags_of": "a", "columns": {"label": "agee"}}]
    values = {"slides": {"cohorts": cohorts, "epoch": 3}}
    assert "names no column: 'agee'" in all_faults(InputError("first"), values)


def test_a_time_among_the_features_cannot_be_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"b{i},{i % 2},{i * 7 % 11 + 1},{i % 3 > 0:d},0.{i * 37 % 100}" for i in range(30)]
    Path("t.csv").write_text("\n".join(["bag_id,label,time,event,f0", *rows]))
    cohorts = [{"name": "a", "source": "features", "path": "t.csv"}]
    cohorts += [{"name": "b", "bags_of": "a", "task": "survival"}]
    with pytest.raises(InputError, match="`time` is among the features of 'a'"):
        Plan({"slides": {"cohorts": cohorts}})


def test_a_listed_slide_without_a_value_leaves_that_task_alone(read):
    read("label;age", *(f"{i % 2};{40 + i if i else ''}" for i in range(30)))
    parts = ["train"] * 18 + ["val"] * 6 + ["test"] * 6
    Path("split.csv").write_text(
        "slide_id,split" + "".join(f"\n{i:02},{p}" for i, p in enumerate(parts))
    )
    first = {"name": "a", "source": "slides", "path": "s", "labels": "t.csv", "splits": "split.csv"}
    second = {"name": "b", "bags_of": "a", "task": "regression", "columns": {"label": "age"}}
    plan = Plan({"slides": {"cohorts": [first, second], "models": ["clam"], "folds": 1}})
    assert [len(plan.slides.folds_of(name).members) for name in "ab"] == [30, 29]
