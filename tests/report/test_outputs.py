import errno
import html
import logging
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagbench.config.synthetic import Grid
from bagbench.io.atomic import atomic_path, write_text
from bagbench.io.csv import read_csv, write_csv
from bagbench.io.errors import InputError
from bagbench.io.names import encode, number, pack_name
from bagbench.io.progress import Progress
from bagbench.report.page import write_index
from bagbench.report.tables import write_table
from bagbench.runtime.provenance import write_provenance

TEXTS = ["001", "1e5", "NA", "=1+1", "'=x", "-3", " @a", "a|b\\", "<b>&_$", 'q"r,s']


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    write_text(path, "old")

    def fill_the_disk():
        with atomic_path(path) as partial:
            partial.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(InputError, match=r"kept\.txt: the disk is full"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_text_stays_text_in_a_csv(tmp_path):
    frame = pd.DataFrame({"id": TEXTS, "value": -0.1 - 0.2})
    write_csv(tmp_path / "t.csv", frame)
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert not raw["id"].str.match(r"\s*[=+\-@]").any()
    assert read_csv(tmp_path / "t.csv", ["id"]).to_dict("list") == frame.to_dict("list")


def test_text_stays_text_in_markdown_latex_and_the_page(tmp_path):
    write_table([tmp_path / "t.md", tmp_path / "t.tex"], pd.DataFrame({"id": TEXTS, "x": 0.5}))
    assert r"\textless{}b\textgreater{}\&\_\$ & 0.500 \\" in (tmp_path / "t.tex").read_text()

    table = {"kind": "table", "stem": "t", "title": "<b>", "caption": "<b>"}
    chapters = [{"title": "<b>", "notes": ["<b>"], "exhibits": [table]}]
    write_text(tmp_path / "config.yaml", "name: <b>")
    write_provenance(tmp_path / "provenance.json", [], {})
    write_index(
        tmp_path / "index.html",
        "<b>",
        chapters,
        tmp_path / "config.yaml",
        tmp_path / "provenance.json",
    )
    page = (tmp_path / "index.html").read_text()
    cells = [html.unescape(cell) for cell in re.findall("<td>(.*?)</td>", page)]
    assert cells == [cell for text in TEXTS for cell in (text.strip(), "0.500")]
    assert "<b>" not in page


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_in_a_name_reads_back(value):
    assert float(number(value)) == value


def test_names_are_plain():
    assert [number(value) for value in (2, 2.0, -0.0, 1e-5, 1e22)] == [
        "2",
        "2",
        "0",
        "1e-05",
        "1e22",
    ]
    assert [encode(text) for text in ("..", "a/{b},c", "-x")] == ["%2E.", "a%2F%7Bb%7D%2Cc", "%2Dx"]
    cells = Grid(lr=[0.01, 0.1], penalty=[0, 1]).cells()
    assert pack_name(cells) == "lr0.1+0.01_penalty1+0"
    assert pack_name(cells[1:]) == "lr0.1_penalty0~lr0.01_penalty1+0"


def test_different_packs_have_different_short_names():
    cells = Grid(penalty=[1 / k for k in range(1, 12)]).cells()
    names = [pack_name(cells[a:b]) for b in range(len(cells) + 1) for a in range(b)]
    assert len(set(names)) == len(names)
    assert max(map(len, names)) <= 120


def test_progress_is_logged_only_once_the_interval_has_passed(caplog):
    with caplog.at_level(logging.INFO):
        Progress(4, "step", interval=1e9).advance()
        Progress(4, "step", interval=0).advance(3)
    assert ["3/4" in message for message in caplog.messages] == [True]
