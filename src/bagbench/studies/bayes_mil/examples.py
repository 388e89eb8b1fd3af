"""The slides that Figs 1 and 2 show, stored with all that it takes to draw them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from bagbench.cohorts.listing import read_slides
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.io.formats import read_frame, write_frame
from bagbench.report.scene import PERCENTILE, Scene
from bagbench.scoring.maps import (
    SCORE,
    SlideMaps,
    Values,
    percentiles,
    read_maps,
    scaled_together,
)
from bagbench.scoring.measures import MAPS


@dataclass(frozen=True)
class Example:
    title: str
    scene: Scene
    maps: pd.DataFrame  # slide_id, x, y, and `<model> <map>` within [0, 1]
    ranked: bool  # whether scores are percentiles. Format 1 kept too little to work them out.

    def scale(self, kind: str) -> str:
        """The name of a map's colour scale."""
        return PERCENTILE if kind == SCORE and self.ranked else kind

    @property
    def rule(self) -> str:
        if not self.ranked:
            return "Every model's scores are min-max scaled on each slide."
        return (
            "For every model, a patch's colour is the percentile of its score among all test "
            "patches of the fold."
        )


def write_examples(
    path: StrPath,
    slide_table: StrPath,
    cohort_folder: Path,
    splits: StrPath,
    patches: Mapping[tuple[str, int], StrPath],
    named: Sequence[str],
) -> None:
    """`patches` are maps by model and fold. A slide is shown in the first fold that tests it."""
    tests = read_csv(splits, ["slide_id"]).query("part == 'test'")
    first_tests = tests.drop_duplicates("slide_id").set_index("slide_id")
    slides = read_slides(slide_table)
    slides = slides.assign(fold=slides["slide_id"].map(first_tests["fold"]))
    frames, scenes, read = [], [], cache(read_maps)
    for slide in _chosen(slides.dropna(subset="fold"), named).to_dict("records"):
        name, fold = slide["slide_id"], int(slide["fold"])
        by_model = {m: read(str(file)) for (m, f), file in patches.items() if f == fold}
        first = next(iter(by_model.values()))[name]
        if first.positions is None or first.step is None:
            break
        columns = {
            f"{model} {kind}": values.round(4)
            for model, maps in by_model.items()
            for kind, values in _shown(maps, name, tests["slide_id"][tests["fold"] == fold]).items()
        }
        scene = Scene.of(cohort_folder, slide, first.positions, first.step, first.frame)
        x, y = scene.positions.T
        frames.append(pd.DataFrame({"slide_id": name, "x": x, "y": y, **columns}))
        title = f"{name} ({slide['label_name']})"
        scenes.append({"slide_id": name, "title": title, **scene.as_json()})
    frame = pd.concat(frames or [pd.DataFrame(columns=["slide_id", "x", "y"])])
    write_frame(path, frame, "examples", {"scenes": scenes})


def _shown(maps: Mapping[str, SlideMaps], slide: str, tested: Iterable[str]) -> dict[str, Values]:
    shown = {kind: values for kind, values in maps[slide].ranked().items() if kind in MAPS}
    if SCORE in shown:
        shown[SCORE] = percentiles(shown[SCORE], (maps[other].values[SCORE] for other in tested))
    return shown


def _chosen(tested: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """Each class's median slide by tumour and then by size, so that no map sways the choice."""
    ids = tested["slide_id"].tolist()
    for name in named:
        if name not in ids:
            raise InputError(
                f"slides.heatmaps.examples names '{name}', which no fold tests. Name a test slide "
                "of splits.csv."
            )
    if named:
        return tested[tested["slide_id"].isin(named)].sort_values("label", kind="stable")
    medians = []
    for _, slides in tested.groupby("label"):
        outlined = slides[slides["localisation"] == "outlined"]
        ranked = (outlined if len(outlined) else slides).sort_values(
            ["positive_patches", "patches", "slide_id"]
        )
        medians.append(ranked.iloc[[len(ranked) // 2]])
    return pd.concat(medians)


def read_examples(path: StrPath, named: bool) -> list[Example]:
    """Negative slides first, by number unless `named`. Bags without positions give none."""
    frame, details = read_frame(path, "examples")
    examples, ranked = [], details["version"] > 1
    for index, facts in enumerate(details["scenes"], start=1):
        title = facts["title"].replace(facts["slide_id"], f"Slide {index}", 1)
        maps = frame[frame["slide_id"] == facts["slide_id"]]
        scene = Scene.from_json(facts, maps[["x", "y"]].to_numpy())
        if not ranked:
            scores = [column for column in maps if str(column).endswith(f" {SCORE}")]
            maps = maps.assign(**{str(c): scaled_together([maps[c].to_numpy()])[0] for c in scores})
        examples.append(Example(facts["title"] if named else title, scene, maps, ranked))
    return examples
