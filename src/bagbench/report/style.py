"""The one plot style, and how a figure is saved."""

import textwrap
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogFormatterMathtext, NullFormatter

from bagbench.config.registry import FORMS, MODELS, label_of
from bagbench.io.atomic import StrPath, atomic_path
from bagbench.io.csv import write_csv
from bagbench.report.glyphs import covered, house_font, make_legible, spelled

PAGE_WIDTH = 7.0  # inches: the text width of a two-column paper
NOTE_COLOUR = "#555555"
CLASS_COLOURS = ("#0072B2", "#D55E00")  # negative and positive slides
GROUP_COLOURS = (*CLASS_COLOURS, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MAP_COLOURS, OUTLINE_COLOUR = "inferno", "#00E5A0"  # the map has no green in it

# Okabe and Ito's colours, then Paul Tol's muted ones: both sets are colour-blind safe. A pooling
# has one colour for `pred` and `emb`, and a marker of its own, so colour is never the only cue.
_LOOKS = {
    "bayes": ("#000000", ""),
    "max": ("#0072B2", "o"),
    "mean": ("#E69F00", "s"),
    "abmil": ("#009E73", "^"),
    "abmil_conv": ("#56B4E9", "v"),
    "smap": ("#D55E00", "D"),
    "transmil": ("#CC79A7", "P"),
    "scan": ("#117733", "*"),
    "auto": ("#CC3311", "8"),
    "supervised": ("#000000", "d"),
    "position": ("#BBBBBB", "x"),
    "logistic": ("#888888", "s"),
    "clam": ("#88CCEE", "o"),
    "clam_t": ("#44AA99", "h"),
    "dsmil": ("#DDCC77", "^"),
    "transmil_nystrom": ("#AA4499", "P"),
    "bayes_mil_vis": ("#999933", "v"),
    "bayes_mil_sdpr": ("#CC6677", "D"),
    "bayes_mil_apcrf": ("#332288", "X"),
    "bayes_mil_crf": ("#882255", "p"),
    "bayes_mil_sdpr.tuned": ("#CC6677", ">"),
    "bayes_mil_apcrf.tuned": ("#332288", ">"),
    "bayes_mil_apcrf.softmax": ("#332288", "<"),
}
_SPARE = [("#997700", "<"), ("#661100", ">"), ("#6699CC", "d"), ("#555555", "H")]
_SPARE += [("#EE3377", "p"), ("#009988", "X"), ("#EE7733", "o"), ("#0033BB", "s")]
_lent: dict[str, tuple[str, str]] = {}  # the spare looks in the figure that is being drawn

_RC: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper", font_scale=0.9),
    "font.sans-serif": ["DejaVu Sans"],  # ships with matplotlib, so every machine draws the same
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.linewidth": 0.8,
    "grid.color": "#E8E8E8",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.markersize": 4,
    "figure.autolayout": False,  # `drawing` lays out, whatever the user's matplotlibrc says
    "figure.constrained_layout.use": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "text.parse_math": False,  # a `$` in a user's text stays a `$`
}


def look(model: str) -> dict[str, Any]:
    """A model's `color` and `marker`. A user's gives way if another in the figure has them."""
    family = model.removesuffix("_pred").removesuffix("_emb")
    first = zlib.crc32(model.encode()) % len(_SPARE)
    spare = min(_SPARE[first:] + _SPARE[:first], key=list(_lent.values()).count)
    is_ours = family in _LOOKS and (model in MODELS or model in ("bayes", *FORMS))
    colour, marker = _LOOKS[family] if is_ours else _lent.setdefault(model, spare)
    return {"color": colour, "marker": marker}


def line_of(model: str) -> str:
    """An `emb` model shares its colour with its `pred` twin, and is dashed."""
    return "-." if model.endswith("_emb") else "-"


def panel_title(model: str) -> str:
    return textwrap.fill(label_of(model), 20)


def keep_within(axes: Axes, highest: float) -> None:
    """Show no tick below 0 or above `highest`, which the plotted metric cannot pass."""
    low, high = axes.get_ylim()
    margin = (high - low) / 25
    axes.set_ylim(max(low, -margin), min(high, highest + margin))


@contextmanager
def drawing(
    outputs: Sequence[StrPath],
    numbers: pd.DataFrame,
    height: float,
    width: float = PAGE_WIDTH,
    note: str = "",
) -> Iterator[Figure]:
    """Yield a figure in the house style, then save it to each output by its suffix.

    A `.csv` output gets `numbers`, the values that are plotted. `note` goes under the figure.
    """
    _lent.clear()
    with mpl.rc_context(_RC):
        figure = Figure(figsize=(width, height), layout=(layout := ConstrainedLayoutEngine()))
        yield figure
        _spell_log_ticks(figure)
        make_legible(figure)
        # Lay out once, and pin the legends: they would follow the edge as the note moves it.
        if figure.axes:
            layout.execute(figure)
        figure.set_layout_engine(None)
        for legend in figure.legends:
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
        if note:
            lines = textwrap.fill(spelled(note, covered(house_font())), int(width * 19))
            figure.text(0.01, -0.01, lines, fontsize=6.5, color=NOTE_COLOUR, va="top")
        edges = figure.get_tightbbox().padded(0.1)  # "tight" would draw it twice for each file
        for output in map(Path, outputs):
            if output.suffix == ".csv":
                write_csv(output, numbers)
                continue
            undated = {"CreationDate": None} if output.suffix == ".pdf" else {}
            with atomic_path(output) as partial:
                figure.savefig(partial, bbox_inches=edges, metadata=undated)


def _spell_log_ticks(figure: Figure) -> None:
    """matplotlib labels a log axis in math text, which this style does not parse."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:,.10g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(NullFormatter())
