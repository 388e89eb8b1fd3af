"""`review.html`, and each slide's pictures: a script, as a page on disk may load no data file."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.colors import Normalize, to_hex
from PIL import Image

from bagbench.io.atomic import StrPath, write_text
from bagbench.io.csv import read_csv
from bagbench.io.names import encode
from bagbench.report.facts import Facts
from bagbench.report.scene import colour_scale, map_titles
from bagbench.scoring.maps import SCORE, UNCERTAINTIES
from bagbench.studies.own_cohort.pictures import Pictures


def write_review(
    page: Path,
    slides: pd.DataFrame,
    facts: StrPath,
    predictions: StrPath,
    heatmaps: Sequence[StrPath],
) -> None:
    """`slides` are from `worst_first`, and `heatmaps` has the folder of their pictures, if any."""
    calls = read_csv(predictions, ["slide_id", "at_threshold"]).rename(columns={"slide_id": "bag"})
    keys = ["model", "fold", "bag"]
    calls = calls.reindex(columns=[*keys, "at_threshold"]).drop_duplicates(keys)  # the first seed's
    slides = slides.drop(columns="at_threshold", errors="ignore").merge(calls, "left", keys)
    files = {name: _script(folder, name) for folder in heatmaps for name in slides["slide_id"]}
    paths = {name: f.relative_to(page.parent).parts for name, f in files.items() if f.exists()}
    loader = PackageLoader("bagbench.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    text = templates.get_template("review.html.j2").render(
        cohort=page.parent.name,
        facts=Facts.read(facts),
        slides=slides.to_dict("records"),
        links={name: "/".join(map(encode, parts)) for name, parts in paths.items()},
        drawn=bool(heatmaps),
        gradient=", ".join(map(to_hex, colour_scale(SCORE).cmap(np.linspace(0, 1, 20)))),
    )
    write_text(page, text)


def write_pictures(
    folder: StrPath, name: str, pictures: Pictures, ends: Mapping[str, Sequence[int]], by: str
) -> None:
    """`ends` has the rows of the highest and of the lowest patches, and `by` is who scored them."""
    scene, maps, scaled = pictures.scene, pictures.maps, pictures.maps.scaled()
    shown: dict[str, Any] = {"id": name, "by": by, "remark": pictures.remark, "mpp": scene.mpp}
    shown |= {"window": scene.window, "outlines": scene.outlines, "maps": []}
    if picture := scene.thumbnail:
        far = np.multiply(picture.image.size, picture.downsample) + picture.origin
        shown["tissue"] = {"box": [*picture.origin, *far], "src": _address(picture.image)}
    for kind, title in (map_titles(scaled) | {SCORE: "Score"}).items():
        scale, values, raw = colour_scale(kind), scaled[kind], maps.values[kind]
        grid, box = scene.grid(values)
        image = Image.fromarray(scale.to_rgba(np.ma.masked_invalid(grid), bytes=True))
        slope = np.ptp(raw) / np.ptp(values) if np.ptp(values) else 1
        assert isinstance(scale.norm, Normalize)
        ticks = raw.min() + slope * (scale.norm.inverse(np.linspace(0, 1, 3)) - values.min())
        about = {"title": title, "relative": kind in UNCERTAINTIES or not maps.absolute}
        shown["maps"].append({**about, "ticks": ticks, "box": box, "src": _address(image, "PNG")})
    margin = ((maps.frame.side or scene.step) - scene.step) / 2
    for end, rows in ends.items():
        shown[end] = [
            {
                "box": [*(corner - margin), *(corner + scene.step + margin)],
                "score": maps.values[SCORE][row],
                "src": _address(pictures.patches[row]) if pictures.patches else None,
            }
            for row, corner in zip(rows, scene.positions[rows], strict=True)
        ]
    text = json.dumps(shown, default=lambda numbers: numbers.tolist())
    write_text(_script(folder, name), f"show({text})\n")


def _script(folder: StrPath, name: str) -> Path:
    return Path(folder, "review", f"{encode(name)}.js")


def _address(image: Image.Image, form: str = "JPEG") -> str:
    image.save(content := io.BytesIO(), form, quality=90, subsampling=0)
    return f"data:image/{form.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
