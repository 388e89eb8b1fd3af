"""Each source's settings: which keys it takes, and what the others are told."""

import json
import zipfile
from pathlib import Path

import pytest
import yaml

from bagbench.config.cohorts import ALL_FIELDS, SOURCES, parse_cohort
from bagbench.config.root import check_config
from bagbench.io.errors import InputError


def faults(*cohorts, **study):
    with pytest.raises(InputError) as error:
        check_config({"slides": {"cohorts": list(cohorts), **study}})
    return [line.strip() for line in str(error.value).splitlines()[1:]]


@pytest.mark.parametrize(
    ("source", "setting", "sources"),
    [
        ("slides", {"region": 4}, "patches or volumes"),
        ("camelyon16", {"itc": "normal"}, "camelyon17"),
        ("pcam", {"download": "keep"}, "camelyon16 or camelyon17"),
        ("patches", {"task": "survival"}, "slides or features or volumes"),
        ("camelyon17", {"positive": 0}, "slides or features or patches or volumes"),
        (
            "features",
            {"encoder": {}},
            "demo or camelyon16 or camelyon17 or slides or pcam or patches or volumes",
        ),
    ],
)
def test_a_key_of_another_source_names_the_sources_that_take_it(source, setting, sources):
    [fault], [key] = faults({"name": "c", "source": source, **setting}), setting
    assert fault.endswith(
        f"`{key}` has no effect with source '{source}'. Remove it, or use source {sources}."
    )


def test_all_faults_are_reported_together_at_their_places_in_the_yaml():
    first = {"name": "a", "source": "demo", "lables": "x", "region": 2, "path": "p", "folds": 0}
    second = {"name": "b", "source": "slide", "unit": "ward", "masks": "m"}
    found = faults(first, second, {"name": "c"}, "d", epochs="many", epoch=1, optimiser={})
    expected = [
        "slides: unknown key 'epoch'. Did you mean 'epochs'?",
        "slides: unknown key 'optimiser'.",
        "slides.cohorts[0]: unknown key 'lables'. Did you mean 'labels'?",
        "slides.cohorts[0]: `region` has no effect",
        "slides.cohorts[0].path: `path` has no effect",
        "slides.cohorts[0].folds: should be greater",
        "slides.cohorts[1].source: there is no source 'slide'. Did you mean 'slides'?",
        "slides.cohorts[1].unit: should be 'slide' or 'patient'",
        "slides.cohorts[2].source: is missing.",
        "slides.cohorts[3]: should be a group of `key: value` settings",
        "slides.epochs: should be a whole number",
    ]
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


def test_shared_bags_of_any_source_take_another_question():
    asked = {"name": "b", "bags_of": "a", "labels": "t.csv", "task": "regression"}
    study = check_config({"slides": {"cohorts": [{"name": "a", "source": "demo"}, asked]}}).slides
    assert (study.cohorts[1].source, study.cohorts[1].task) == ("demo", "regression")


@pytest.mark.parametrize("source", SOURCES)
def test_a_cohort_survives_json_and_ignores_other_sources_defaults(source):
    given = {"name": "c", "source": source, "protocol": "published"}
    cohort = parse_cohort(given)
    assert type(cohort) is SOURCES[source]
    assert dict(parse_cohort(cohort.model_dump_json())) == dict(cohort)
    stored = {key: field.default for key, field in ALL_FIELDS.items()} | {"compose": None}
    assert dict(parse_cohort(stored | given)) == dict(cohort)


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_the_settings_that_a_release_stored_are_read(release):
    with zipfile.ZipFile(
        Path(__file__).parents[1] / f"migrations/released/{release}.zip"
    ) as folder:
        for name in folder.namelist():
            if name.count("/") == 2 and name.endswith("/config.yaml"):
                made = json.loads(folder.read(name.replace("config.yaml", "provenance.json")))
                stored = yaml.safe_load(folder.read(name))
                slides = check_config(stored).slides
                assert slides == check_config(made["settings"]).slides
                assert slides.optimiser.epochs == stored["slides"]["epochs"]
