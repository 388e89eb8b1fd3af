"""No name, date of birth, record number or path reaches an archive or the page."""

import hashlib
import io
import json
import logging
import re
import shutil
import zipfile
import zlib
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

from bagbench.config.root import check_config
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.report.privacy import (
    cause_of,
    private_cohorts,
    shared_sentences,
    shared_settings,
    without_paths,
)
from bagbench.runtime.archive import Archive, write_archive
from bagbench.runtime.pseudonyms import Pseudonyms
from bagbench.runtime.verify import compare, report
from bagbench.wsi.demo.write import write_pyramid
from tests.support.planted_lesions import write_each
from tests.support.planted_tasks import COLUMNS, planted
from tests.support.releases import unpack_release
from tests.support.runs import ROOT, due, run_in

HOME = "Dr Quillfeather"
UNUSED = ["Zebulon", "1931-07-", "Birthday", "Quillfeather"]
IDS = ["MRN-7731", "Mercyvale"]
PATIENTS = 30


def decoded(name, content):
    """All that a file says, with PDF's two bytes a letter and its kerning undone."""
    parts = [name.encode(), content]
    if name.endswith(".parquet"):
        table = pq.read_table(io.BytesIO(content))
        parts += [table.to_pandas().to_csv().encode(), *table.schema.metadata.values()]
    for stream in re.findall(rb"(?s)stream\n(.*?)\nendstream", content):
        with suppress(zlib.error):
            parts.append(re.sub(rb"\0|\)\s*-?[\d.]+\s*\(", b"", zlib.decompress(stream)))
    return b"\n".join(parts).decode("latin-1")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def leaks(files, secrets):
    texts = {name: decoded(name, content) for name, content in files.items()}
    return [(name, secret) for name in texts for secret in secrets if secret in texts[name]]


def write_features(data):
    """Every task, a bad, an unlabelled and a missing slide, and new slides to predict."""
    bags, labels = planted(PATIENTS)
    cases = [f"MRN-7731{index:02}" for index in range(PATIENTS)]
    write_each(data / "in", bags, [f"{case}_A" for case in cases])
    write_each(data / "in", planted(PATIENTS, 1)[0], [f"{case}_B" for case in cases])
    write_each(data / "new", planted(3, 5)[0], [f"MRN-77319{index}_A" for index in range(3)])
    (data / f"in/{cases[0]}_B.parquet").write_bytes(b"cut short")
    (data / f"in/{cases[1]}_B.parquet").unlink()
    times, events = labels["survival"].T
    table = pd.DataFrame({"Who": cases, "Grade": labels["classes"], "Months": times})
    table = table.assign(Age=labels["regression"].round(), Alive=1 - events.astype(int))
    table = table.assign(Status=np.where(table["Grade"] == 0, "tumour", "normal"))
    table = table.assign(Site=[f"Mercyvale {index // 3}" for index in range(PATIENTS)])
    table = table.assign(Name="Zebulon Marsh", Birthday="1931-07-04", time="1931-07-05")
    table.loc[2, "Age"] = np.nan
    rows = pd.concat([table.assign(File=table["Who"] + end) for end in ("_A", "_B")])
    rows.to_csv(data / "Quillfeather's patients.csv", index=False)
    first = {
        "name": "grade",
        "source": "features",
        "path": str(data / "in"),
        "labels": str(data / "Quillfeather's patients.csv"),
        "task": "classes",
        "columns": {"slide_id": "File", "case_id": "Who", "label": "Grade"},
        "skip_missing_slides": True,
        "partly_outlined": [f"{cases[4]}_A"],
        "overrides": [{"slides": [f"{cases[5]}_A.parquet"], "mpp": 0.5}],
    }
    others = {
        "age": {"task": "regression", "columns": COLUMNS["regression"]},
        "life": {"task": "survival", "columns": COLUMNS["survival"], "unit": "patient"},
        "status": {"columns": {"label": "Status"}, "group_by": "Site", "paper_exhibits": True},
    }
    cohorts = [first, *({"name": n, "bags_of": "grade", **own} for n, own in others.items())]
    slides = {
        "cohorts": [*cohorts, {"name": "new", "source": "features", "path": str(data / "new")}],
        "models": ["logistic"],
        "folds": 2,
        "split": {"kind": "kfold", "val": 0.2},
        "skip_bad_slides": True,
        "heatmaps": {"models": [], "examples": [f"{cases[6]}_A", f"{cases[7]}_A"]},
        "bootstrap": {"draws": 20},
    }
    return {"name": "t", "slides": slides}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    config = write_features(folder / HOME)
    run_in(folder, config, "index.html", "archive.zip")
    return folder, config, folder / "results/t"


@pytest.fixture
def copied(study, tmp_path):
    return Path(shutil.copytree(study[2], tmp_path / "results/t"))


def export(out, keep_ids=False):
    write_archive(out / "archive.zip", out / "provenance.json", {}, keep_ids)
    return members(out / "archive.zip")


def test_the_archive_and_the_page_name_nobody(study):
    folder, _, out = study
    files = members(out / "archive.zip") | {"index.html": (out / "index.html").read_bytes()}
    assert {"slides/new/predicted/life/predictions.csv", "slides/status/examples.parquet"} < {
        *files
    }
    files |= {file.name: file.read_bytes() for file in out.glob("figures/*.pdf")}
    assert leaks(files, ["Slide 2 "]), "the search reads a PDF's text"
    small = [folder / HOME / "Quillfeather's patients.csv", *out.glob("slides/*/folds/*.parquet")]
    small += [f for name in ("slides", "splits") for f in out.glob(f"slides/*/{name}.csv")]
    digests = [hashlib.sha256(file.read_bytes()).hexdigest()[:12] for file in small]
    key = (out / "pseudonyms.key").read_text().strip()
    assert leaks(files, [*UNUSED, *IDS, str(folder), folder.name, key, *digests]) == []


def test_the_owner_gets_from_the_page_to_the_slide(study):
    out = study[2]
    page, problems = (out / "index.html").read_text(), read_csv(out / "tables/slide_problems.csv")
    rows = re.findall(r"<td>(\d+)</td>\n<td>age</td>\n<td>\w+</td>\n<td>(.*?)</td>", page)
    assert {problems["slide_id"][int(row) - 2]: cause for row, cause in rows} == {
        "MRN-773100_B": "cannot be read",
        "MRN-773101_B": "it has no file",
        "MRN-773102_A": "unlabelled",
        "MRN-773102_B": "unlabelled",
    }
    assert "In the table, `File` is the id, `Who` is the patient, `Grade` is the label." in page


@pytest.mark.parametrize("name", ["grade/slides", "status/splits", "life/predictions"])
def test_the_table_of_pseudonyms_gives_back_every_row_but_not_their_order(study, name):
    out = study[2]
    ids = dict(read_csv(out / "pseudonyms.csv").to_numpy())
    true = read_csv(out / f"slides/{name}.csv").drop(columns="reason", errors="ignore")
    shared = read_csv(io.BytesIO(members(out / "archive.zip")[f"slides/{name}.csv"]))
    for column in shared.filter(["slide_id", "case_id", "group"]):
        shared[column] = ["; ".join(sorted(map(ids.get, c.split("; ")))) for c in shared[column]]
    unused = {"name", "birthday", "time", "months", "age", "alive", "status", "site"}
    assert set(true) - set(shared) <= (unused if name == "grade/slides" else set())
    assert shared["slide_id"].tolist() != true["slide_id"].tolist()
    columns = [column for column in shared if column != "reason"]
    shared, true = (t[columns].sort_values(columns, ignore_index=True) for t in (shared, true))
    pd.testing.assert_frame_equal(shared, true, check_exact=True)


def test_kept_ids_come_without_unused_columns_and_paths(study, copied):
    folder, config, _ = study
    run_in(copied.parents[1], config | {"export": {"ids": "keep"}}, "archive.zip")
    files = members(copied / "archive.zip")
    assert files["slides/status/splits.csv"] == (copied / "slides/status/splits.csv").read_bytes()
    assert b"MRN-773100" in files["tables/slide_problems.md"]
    assert b"MRN-773103_A.parquet" in files["provenance.json"]
    assert leaks(files, [*UNUSED, str(folder), folder.name]) == []


def test_pseudonyms_last_as_long_as_the_key_and_no_longer(study, copied):
    key, first = (copied / "pseudonyms.key").read_bytes(), members(study[2] / "archive.zip")
    export(copied, keep_ids=True)
    assert export(copied) == first
    assert (copied / "pseudonyms.key").read_bytes() == key

    (copied / "pseudonyms.key").write_bytes(key[:9])
    with pytest.raises(InputError, match=r"pseudonyms\.key is damaged"):
        export(copied)
    (copied / "pseudonyms.key").unlink()
    with pytest.raises(InputError, match=r"pseudonyms\.key is missing"):
        export(copied)
    earlier = read_csv(copied / "pseudonyms.csv")["pseudonym"]
    (copied / "pseudonyms.csv").unlink()
    export(copied)
    assert not read_csv(copied / "pseudonyms.csv")["pseudonym"].isin(earlier).any()


def test_an_archive_verifies_against_one_with_another_key(study, copied, caplog):
    for file in copied.glob("pseudonyms.*"):
        file.unlink()
    export(copied)
    files = copied / "found.csv", copied / "compared.csv"
    compare(*(Archive.open(out / "archive.zip") for out in (study[2], copied)), 0, *files)
    with caplog.at_level(logging.INFO, "bagbench"):
        report(*files, 0)
    assert "need no ids and no key" in caplog.text
    assert "Every score is within 0 of" in caplog.text


def test_a_pseudonymous_archive_redraws_to_the_same_numbers(study, tmp_path):
    out, redrawn = study[2], tmp_path / "results/t-redrawn"
    run_in(tmp_path, {"redraw": str(out / "archive.zip")}, "index.html")
    for file in [*out.glob("tables/*.csv"), *out.glob("figures/*.csv")]:
        if file.stem != "slide_problems":
            then, now = (
                read_csv(f).drop(columns=["slide_id", "case_id", "labels_sha256"], errors="ignore")
                for f in (file, redrawn / file.relative_to(out))
            )
            pd.testing.assert_frame_equal(now, then, obj=file.name, rtol=1e-12)
    for file in out.glob("texts/*"):
        assert (redrawn / "texts" / file.name).read_text() == file.read_text()


def test_short_ids_spoil_no_number_and_no_word(tmp_path):
    made = {"settings": {"slides": {"cohorts": [{"name": "c", "source": "features"}]}}}
    name = "slides/c/predictions.csv"
    (tmp_path / "provenance.json").write_text(
        json.dumps(made | {"files": {}, "unrecorded": [name]})
    )
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(
        "model,fold,slide_id,case_id,label,logit,predicted,trained_on_it,nickname\n"
        "a,1,1,7,1,-7.10,a,True,Bo\na,7,7; a,1,1,1e-07,7,False,Al\na,8,'-1,007,0,1,a,False,Cy\n"
    )
    shared = export(tmp_path)[name].decode()
    ids = dict(read_csv(tmp_path / "pseudonyms.csv", ["id"]).to_numpy())
    assert sorted(ids.values()) == ["-1", "007", "1", "1", "7", "7", "a"]
    assert re.sub(r"(slide|patient)-\w{16}", r"\1", shared).splitlines() == [
        "model,fold,slide_id,case_id,label,logit,predicted,trained_on_it",
        "a,1,slide,patient,1,-7.10,a,True",
        "a,7,slide; slide,patient,1,1e-07,7,False",
        "a,8,slide,patient,0,1,a,False",
    ]


def test_the_table_keeps_the_pseudonyms_of_earlier_exports(tmp_path):
    for name in ("001", "NA"):
        (pseudonyms := Pseudonyms(tmp_path)).of("slide", name)
        pseudonyms.save()
    assert sorted(read_csv(tmp_path / "pseudonyms.csv", ["id"])["id"]) == ["001", "NA"]


def test_an_archive_of_a_release_gives_a_page_without_its_titled_pictures(tmp_path):
    out = unpack_release(tmp_path) / "results/pinned"
    run_in(tmp_path, {"redraw": str(out / "archive.zip")}, "index.html")
    page = (tmp_path / "results/pinned-redrawn/index.html").read_text()
    assert "Check pictures of nodes" in page
    assert "Check pictures of new" not in page
    assert "unseen" not in page


def test_the_last_releases_archive_is_made_again_and_still_verifies(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/migrations/released/v2.zip") as fixture:
        fixture.extractall(tmp_path)
    out, config = tmp_path / "results/own", yaml.safe_load((tmp_path / "own.yaml").read_text())
    with chdir(tmp_path):
        assert "write_archive" in due(config, ["archive.zip"])
    old = Archive.open(shutil.copy(out / "archive.zip", tmp_path))
    assert leaks(members(old.path), ["s007"])
    assert leaks(export(out), ["s007"]) == []
    compare(old, Archive.open(out / "archive.zip"), 0, out / "found.csv", out / "compared.csv")
    report(out / "found.csv", out / "compared.csv", 0)


def write_scans(folder, prefix, weights):
    """Three scans, of which one is damaged, and two slides of tiles that are cut into regions."""
    generator, data = np.random.default_rng(0), folder / HOME
    for index in range(2):
        pixels = np.array([200, 120, 180]) + generator.integers(-30, 30, (128, 128, 1))
        picture = Image.fromarray(pixels.astype(np.uint8))
        write_pyramid(data / f"scans/{prefix}{index}.tif", picture, 4.0, (1, 2))
        (tiles := data / "tiles").mkdir(exist_ok=True)
        for x, y in np.ndindex(4, 2):
            tile = picture.crop((32 * x, 32 * y, 32 * x + 32, 32 * y + 32))
            tile.save(tiles / f"{prefix}{index}_x{32 * x}_y{32 * y}.png")
    (data / f"scans/{prefix}2.tif").write_bytes(b"II*\0")
    (data / f"tiles/{prefix}0_x128_y0.png").write_bytes(b"cut short")
    cohorts = [
        {"name": "scans", "source": "slides", "path": str(data / "scans")},
        {"name": "tiles", "source": "patches", "path": str(data / "tiles"), "region": 2},
    ]
    cohorts[1]["pattern"] = "{slide}_x{x}_y{y}.png"
    encoder = {"name": "test_resnet", "weights": str(weights)}
    return {"slides": {"cohorts": cohorts, "encoder": encoder, "tiling": {"size": 32, "mpp": 4}}}


def test_the_page_and_its_pictures_are_the_same_whatever_the_slides_are_called(
    tmp_path, tiny_weights
):
    archives = []
    for prefix in ("MRN-7731" * 7, "Jo_Qypgj" * 7):  # so long that a heading takes several lines
        (folder := tmp_path / prefix[:1]).mkdir()
        config, out = write_scans(folder, prefix, tiny_weights), folder / "results/run"
        run_in(folder, config, "index.html", "archive.zip")
        page = re.sub(rb"[0-9a-f]{64}  \S+", b"", (out / "index.html").read_bytes())
        archives.append(members(out / "archive.zip") | {"figures/page": page})
        assert leaks(archives[-1], [prefix, HOME, tmp_path.name, tiny_weights.parent.name]) == []
        assert prefix in (out / "figures/slide_checks_scans.csv").read_text()
    pictures = [{n: c for n, c in files.items() if n.startswith("figures/")} for files in archives]
    assert len(pictures[0]) == 7
    assert pictures[0] == pictures[1]


def test_only_a_public_source_with_its_own_labels_is_public():
    cohorts = [
        {"name": "demo", "source": "demo"},
        {"name": "nodes", "source": "camelyon17", "path": "scans"},
        {"name": "pooled", "bags_of": "nodes", "unit": "patient"},
        {"name": "asked", "bags_of": "nodes", "labels": "ours.csv"},
        {"name": "own", "source": "slides", "path": "scans"},
    ]
    settings = check_config({"slides": {"cohorts": cohorts}}).model_dump(mode="json")
    assert private_cohorts(settings) == {"asked", "own"}
    assert private_cohorts(shared_settings(settings, True)) == {"asked", "own"}


def test_shared_settings_have_no_place_and_still_validate():
    cohort = {"name": "a", "source": "camelyon16", "bucket": "https://zed:pw@example.org"}
    cohort |= {"path": "~zed", "masks": "../zed", "splits": "zed.csv", "labels": ["zed/a", "zed/b"]}
    cohort["outline_groups"] = {"ignore": "ignore", "masks": "tumour"}
    encoder = {"name": "local-dir:/home/zed/uni", "options": {"cache": "C:\\Users\\zed", "k": "v"}}
    slides = {"cohorts": [cohort], "encoder": encoder, "predict": {"folder": "zed/models"}}
    shared = shared_settings(check_config({"slides": slides}).model_dump(mode="json"), False)
    assert "zed" not in json.dumps(shared)
    assert check_config(shared).slides.encoder.options["k"] == "v"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from /home/Ann Lee/uni.bin, 32 px at 4 µm/px", "from (withheld), 32 px at 4 µm/px"),
        ("No such file: '/data/p 1/a.h5'.", "No such file: '(withheld)'."),
        ("~/runs/old has no weights", "(withheld) has no weights"),
        ("in C:\\Users\\ann\\a.svs or \\\\server\\ann", "in (withheld) or (withheld)"),
        ("../ann/models also has clam", "(withheld) also has clam"),
        *((text, text) for text in ("ER+/PR-/HER2-", "1 / 2 / 3", "see slides/a/b.csv", "~5/10")),
    ],
)
def test_paths_go_and_other_slashes_stay(text, expected):
    assert without_paths(text) == expected


def test_unknown_wording_stays_out():
    known = "In `Alive`, 0 is the event, and 1 is censored."
    shared = shared_sentences([known, "P007_A and P007_B are one patient."])
    assert shared == [known, "The `check` target has more, which may name slides."]
    assert shared_sentences(shared) == shared
    reasons = ["", "P007.svs has a damaged tile (P007): copy it again.", "P007 is odd"]
    assert list(map(cause_of, reasons)) == ["", "has a damaged tile", "another reason"]
