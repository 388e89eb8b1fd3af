import json
import logging
import zipfile

import pandas as pd
import pytest

from bagbench.io.errors import InputError
from bagbench.runtime.archive import Archive, write_archive
from bagbench.runtime.verify import compare, report

SCORES = "synthetic/scores.csv"
REPLICATES, CLAIMS = "synthetic/replicates.csv", "tables/synthetic_claims.csv"
HEADER = "model,n,delta,seed,epoch,test_auroc,budget\n"


def export(folder, rows, others=()):
    files = {SCORES: HEADER + rows, **dict(others)}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "synthetic/stale.csv").write_text("left by an earlier config")
    made = {"files": {**files, "synthetic/bags/a/train.parquet": ""}, "unrecorded": []}
    settings = {"name": "a", "synthetic": {"seeds": [0]}}
    (folder / "provenance.json").write_text(json.dumps({**made, "settings": settings}))
    write_archive(folder / "archive.zip", folder / "provenance.json", {})
    return Archive.open(folder / "archive.zip")


def test_only_the_runs_small_results_are_archived(tmp_path):
    assert set(export(tmp_path, "").files) == {SCORES, "provenance.json"}


def test_a_replicate_is_archived_without_its_predictions(tmp_path):
    kept, left = (f"synthetic/predictions/a/n1_delta2_seed{seed}.parquet" for seed in (0, 10))
    archive = export(tmp_path, "", dict.fromkeys([kept, left, REPLICATES], ""))
    assert set(archive.files) == {SCORES, REPLICATES, kept, "provenance.json"}


def test_every_kind_of_difference_is_listed(tmp_path):
    old = export(tmp_path / "old", "a,1,2.0,0,5,0.5,full\nb,1,2.0,0,5,0.5,full\nc,1,2.0,0,5,0.5,\n")
    new = export(
        tmp_path / "new", "a,1,2.0,0,9,0.505,full\nb,1,2.0,0,5,0.6,smoke\nd,1,2.0,0,5,0.5,\n"
    )
    compare(old, new, 0.01, tmp_path / "found.csv")
    found = pd.read_csv(tmp_path / "found.csv", keep_default_na=False)
    assert [(row.row[6], row.column, row.now) for row in found.itertuples()] == [
        ("b", "test_auroc", "0.6"),
        ("b", "budget", "smoke"),
        ("c", "", "missing"),
        ("d", "", "present"),
    ]


BAYES, FIRST, SECOND = "bayes,1,2.0,0,,0.9,\n", "a,1,2.0,0,5,0.5,full\n", "b,1,2.0,0,5,0.7,full\n"


@pytest.fixture
def verify(tmp_path, caplog):
    def verify(rows, verdict="not run at this scale", archived="holds", both=()):
        further = {REPLICATES: HEADER + "a,1,2.0,3,5,0.6,full\n"}
        claims = [{CLAIMS: f"claim,verdict\nIt is so.,{text}\n"} for text in (archived, verdict)]
        old = export(tmp_path / "old", BAYES + FIRST + SECOND, further | claims[0] | dict(both))
        new = export(tmp_path / "new", BAYES + rows, claims[1] | dict(both))
        files = tmp_path / "found.csv", tmp_path / "compared.csv"
        compare(old, new, 0.01, *files, whole=False)
        with caplog.at_level(logging.INFO, "bagbench"):
            report(*files, 0.01)
        return caplog.text

    return verify


def test_a_part_is_verified_and_the_rest_is_named(verify):
    said = verify(FIRST.replace("0.5", "0.504") + "c,1,2.0,0,5,0.5,full\n")
    assert (
        "scores.csv: 2 of 5 rows compared; 2 only in the archive; 1 only in this run: "
        "(model=c, n=1, delta=2.0, seed=0)."
    ) in said
    assert "claims.csv: 0 of 1 rows compared; 1 judged on other runs." in said
    assert "Every score that was compared is within 0.01" in said
    assert "The largest difference is 0.004." in said


def test_a_seed_is_compared_with_the_archives_replicate(verify):
    assert "2 of 4 rows compared" in verify("a,1,2.0,3,5,0.6,full\n")
    with pytest.raises(InputError, match=r"(?s)1 differences.*seed=3 +test_auroc"):
        verify("a,1,2.0,3,5,0.62,full\n")


@pytest.mark.parametrize("rows", ["", "c,1,2.0,0,5,0.5,full\n", "a,2,2.0,0,5,0.5,full\n"])
def test_it_fails_when_only_bayes_overlaps(verify, rows):
    with pytest.raises(InputError, match="nothing was verified"):
        verify(rows)


def test_an_answer_is_compared_only_if_it_was_chosen_among_the_same_runs(tmp_path):
    def run(name, models, value):
        scores = "model,fold,seed,auroc\n" + "".join(f"{m},0,0,0.7\n" for m in models)
        files = {"scores.csv": scores, "answer.csv": f"metric,value\nauroc,{value}\n"}
        return export(tmp_path / name, "", {f"slides/c/{f}": text for f, text in files.items()})

    old, found = run("old", "ab", 0.7), tmp_path / "found.csv"
    for models, differences in (("ab", ["metric=auroc"]), ("a", [])):
        compare(old, run(models, models, 0.6), 0.01, found, whole=False)
        assert pd.read_csv(found)["row"].tolist() == differences


def test_handcrafted_models_count_only_in_a_run_that_trains_nothing(verify):
    both = {"synthetic/handcrafted.csv": "model,r,delta,test_auroc\na,3,2.0,0.8\n"}
    assert "handcrafted.csv: 1 of 1 rows compared" in verify("", both=both)
    with pytest.raises(InputError, match="nothing was verified"):
        verify("a,2,2.0,0,5,0.5,full\n", both=both)


def test_verdicts_are_compared_when_they_rest_on_the_same_runs(verify):
    assert "claims.csv: 1 of 1 rows compared" in verify(FIRST + SECOND, "holds")
    verify(FIRST + SECOND, "holds for a", archived="not run at this scale")  # an earlier release's
    with pytest.raises(InputError, match=r"(?s)1 differences.*verdict +holds +does not hold"):
        verify(FIRST + SECOND, "does not hold")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade bagbench"),
        ({"files": {"synthetic/predictions/../../../x": ""}}, "it lists the path"),
        ({"files": {"/synthetic/x": ""}}, "it lists the path"),
        ({"files": {SCORES: "0" * 64}}, "does not match its digest"),
        ({"files": {"synthetic/absent.csv": ""}}, "not a whole bagbench archive"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, change, message):
    bad = tmp_path / "bad.zip"
    with zipfile.ZipFile(export(tmp_path, "").path) as good, zipfile.ZipFile(bad, "w") as copy:
        copy.writestr(SCORES, good.read(SCORES))
        copy.writestr("manifest.json", json.dumps(json.loads(good.read("manifest.json")) | change))
    with pytest.raises(InputError, match=rf"bad\.zip: .*{message}"):
        list((archive := Archive.open(bad)).read(list(archive.files)))
