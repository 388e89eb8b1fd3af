"""Results change only when a version says so."""

import json

import pandas as pd
import pytest

from tests.support.releases import unpack_release
from tests.workflow.golden import FILE, run_all, unannounced


@pytest.fixture(scope="module")
def again(tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    return folder / "results/pinned", run_all(folder)


def test_no_rule_has_changed_its_results_and_kept_its_version(again):
    then, now = json.loads(FILE.read_text()), again[1]
    assert not unannounced(then, now), "Raise the version of the first one's rule or model."
    versions = [{name: entry[0] for name, entry in side.items()} for side in (then, now)]
    assert versions[0] == versions[1], "Record them: python -m tests.workflow.golden"


def test_a_changed_result_is_noticed_until_its_version_is_raised():
    then = {"fit": [7, 10, 5.0, 1.0, 2e-4]}
    assert unannounced(then, {"fit": [7, 10, 5.0, 1.01, 2e-4]}) == ["fit"]
    assert not unannounced(then, {"fit": [8, 10, 5.0, 1.01, 2e-4]})


@pytest.mark.parametrize(
    "table",
    ["synthetic/scores", "synthetic/differences", "synthetic/localisation", "slides/nodes/scores"],
)
def test_the_numbers_are_the_first_releases_but_for_what_was_corrected(again, table, tmp_path):
    folders = unpack_release(tmp_path) / "results/pinned", again[0]
    corrected = ["logistic", "dsmil", "transmil_nystrom", "clam", "clam_t", "supervised"]
    then, now = (pd.read_csv(folder / f"{table}.csv") for folder in folders)
    then, now = (t[~t["model"].isin(corrected)].reset_index(drop=True) for t in (then, now))
    columns = [name for name in then.select_dtypes("number") if name != "patch_precision"]
    pd.testing.assert_frame_equal(now[columns], then[columns], atol=1e-3, check_dtype=False)
