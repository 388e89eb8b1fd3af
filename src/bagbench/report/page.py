"""Fills the page's template. People mail the page, so it names no path and no private slide."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from bagbench.io.atomic import StrPath, write_text
from bagbench.io.names import encode
from bagbench.report.exhibit import SUFFIXES
from bagbench.report.privacy import (
    cause_of,
    private_cohorts,
    shared_provenance,
    shared_settings,
    without_paths,
)
from bagbench.report.tables import read_markdown, table_text
from bagbench.report.verdicts import Verdict

_IDS = ["slide_id", "case_id", "Slide", "Scan", "Patient"]  # as columns of tables
_MOST_SLIDES = 50  # rows of such a table


def write_index(
    path: StrPath,
    name: str,
    chapters: Sequence[Mapping[str, Any]],
    config: StrPath,
    provenance: StrPath,
) -> None:
    """Write the page. `chapters` are the catalogue's, as dicts, with stems relative to `path`."""
    root, made = Path(path).parent, json.loads(Path(provenance).read_bytes())
    private = private_cohorts(made["settings"])
    made = shared_provenance(made, private)
    settings = shared_settings(yaml.safe_load(Path(config).read_bytes()), bool(private))
    # An archive in the first format has check pictures that are titled with their slides.
    titled = {f"figures/slide_checks_{cohort}" for cohort in private if made["version"] == 1}
    files = made["files"].items()
    templates = Environment(
        loader=PackageLoader("bagbench.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("index.html.j2").render(
        name=name,
        chapters=list(_with_content(chapters, root, titled)),
        config=yaml.safe_dump(
            settings, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        private=private,
        provenance=made,
        sources=[(source["file"], source["sha256"]) for source in made["sources"]],
        bags=[file for file in files if "bags" in Path(file[0]).parts[1:]],
        weights=[file for file in files if file[0].endswith(".safetensors")],
        picture=lambda stem: base64.b64encode((root / f"{stem}.png").read_bytes()).decode(),
        table=lambda exhibit: _table(root / f"{exhibit['stem']}.md", _hides(exhibit, private)),
        text=lambda stem: without_paths((root / f"{stem}.txt").read_text("utf-8")).split("\n\n"),
        suffixes=SUFFIXES,
        link=lambda file: "/".join(map(encode, file.split("/"))),
    )
    write_text(path, page)


def _with_content(
    chapters: Sequence[Mapping[str, Any]], root: Path, left_out: set[str]
) -> Iterator[dict[str, Any]]:
    """An exhibit that has nothing to say gets no heading, nor does a chapter of such exhibits."""

    def says_something(exhibit: Mapping[str, Any]) -> bool:
        if exhibit["kind"] == "table":
            return len(read_markdown(root / f"{exhibit['stem']}.md")) > 0
        return exhibit["kind"] != "text" or bool(
            (root / f"{exhibit['stem']}.txt").read_bytes().strip()
        )

    for chapter in chapters:
        exhibits = [
            exhibit
            for exhibit in chapter["exhibits"]
            if exhibit["stem"] not in left_out and says_something(exhibit)
        ]
        if exhibits or chapter["notes"]:
            yield {**chapter, "exhibits": exhibits, "notes": map(without_paths, chapter["notes"])}


def _hides(exhibit: Mapping[str, Any], private: set[str]) -> bool:
    """Whether a table may be about a private cohort. One without `facts` may be about any."""
    facts = exhibit.get("inputs", {}).get("facts")
    return Path(facts).parts[1] in private if isinstance(facts, str) else bool(private)


def _table(path: Path, hide_ids: bool) -> Markup:
    """Tables are the only Markdown that is rendered, so users' text stays text."""
    table, rest = read_markdown(path).map(without_paths), ""
    if table.columns.isin(_IDS).any() and len(table) > _MOST_SLIDES:
        table, rest = table[:_MOST_SLIDES], f"<p>The CSV has all {len(table)} rows.</p>"
    if hide_ids:
        if table.columns.isin(_IDS).any():
            table.insert(0, "Row of the CSV", range(2, len(table) + 2))  # as a spreadsheet counts
        if "reason" in table:
            table["reason"] = table["reason"].map(cause_of)
        table = table.drop(columns=[*_IDS, "labels_sha256"], errors="ignore")
    html = MarkdownIt("zero").enable(["table", "escape"]).render(table_text(".md", table))
    for verdict in Verdict:
        html = re.sub(f"<td(?=>{verdict}(</td>| for ))", f'<td class="{verdict.name}"', html)
    if "<th>Verdict</th>" in html:
        for word, verdict in {"pass": Verdict.HOLDS, "fail": Verdict.FAILS}.items():
            html = html.replace(f"<td>{word}</td>", f'<td class="{verdict.name}">{word}</td>')
    return Markup(html + rest)
