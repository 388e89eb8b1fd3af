"""Every metric of one model on every fold of a cohort, with its bootstrap draws."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from bagbench.config.slides import Localisation
from bagbench.io.atomic import StrPath
from bagbench.scoring import localisation
from bagbench.scoring.contrasts import contrasts
from bagbench.scoring.lesions import rivals
from bagbench.scoring.localisation import Statistic
from bagbench.scoring.maps import SCORE, UNCERTAINTIES, SlideMaps, read_maps, scaled_together
from bagbench.scoring.measures import LOW_ATTENTION, MAP_METRICS, MAPS, View
from bagbench.scoring.patch_truth import SlideTruth
from bagbench.scoring.predictions import read_predictions
from bagbench.scoring.resamples import Resamples, Scored
from bagbench.scoring.slide_summary import stored
from bagbench.tasks import task_of
from bagbench.tasks.base import CLASS_MAP, Point

_BY_MAP = ("patch_precision", "patch_froc")  # by these the paper ranks a model's maps
_EDGES = np.arange(41) / 40
_WAY = ["metric", "map", "threshold"]

Way = tuple[str, str, float]
"""A metric, the map that it reads, and its threshold or 0."""


@dataclass(frozen=True)
class Run:
    fold: int
    seed: int
    slides: StrPath
    patches: StrPath


def score_model(
    runs: Sequence[Run],
    truths: Mapping[str, SlideTruth],
    settings: Localisation,
    resamples: Resamples,
    point: Point = "youden",
) -> dict[str, pd.DataFrame]:
    """The tables `scores`, `summary`, `draws`, `ways`, `histograms` and `contrasts`."""
    answers = [read_predictions(run.slides) for run in runs]
    task = task_of(answers[0][1])
    scores, ways, histograms, tests = [], [], [], []
    chosen: dict[str, list[Scored]] = {name: [] for name in MAP_METRICS}
    by_map: dict[tuple[str, str], list[Scored]] = defaultdict(list)
    for run, (frame, details) in zip(runs, answers, strict=True):
        val, test = (frame[frame["part"] == part] for part in ("val", "test"))
        test = task.decided(test, task.threshold(val, point))
        maps, keys = read_maps(run.patches), {"fold": run.fold, "seed": run.seed}
        slides = test.explode("slide_id").set_index("slide_id")  # a patient's bag has several
        on_val, on_test = (
            _Part(ids, maps, truths) for ids in (val["slide_id"].explode(), slides.index)
        )
        statistics = dict(on_test.statistics(settings))
        compared = _compare(
            dict(on_val.statistics(settings)), statistics, len(on_val), len(on_test)
        )
        scored = partial(_scored, run.seed, slides["case_id"][on_test.ids], on_test.has_tumour)

        row = {**keys, **details["choice"]}
        values = {name: task.score(name, test) for name in task.all_metrics}
        values |= dict.fromkeys(MAP_METRICS, np.nan)
        for way in compared[compared["chosen"]][_WAY].itertuples(index=False, name=None):
            chosen[way[0]].append(scored(statistics[way]))
            values[way[0]] = statistics[way](np.ones(len(on_test)))
            row[f"{way[0]}_map"] = f"{way[1]} > {way[2]:g}" if way[2] else way[1]

        for way in compared[compared["chosen_for_map"]][_WAY].itertuples(index=False, name=None):
            if way[0] in _BY_MAP and way[1] in MAPS and "data_uncertainty" in on_test.kinds:
                by_map[way[0], way[1]].append(scored(statistics[way]))
        negative = slides.loc[slides["label"] == 0, "case_id"]
        absolute = all(slide.absolute for slide in maps.values())
        if SCORE in on_test.kinds and absolute and task.has_negatives:
            attention = [maps[slide].values[SCORE] for slide in negative.index]
            quiet = localisation.share_under(attention, LOW_ATTENTION)
            by_map["quiet_share", SCORE].append(_scored(run.seed, negative, [], quiet))

        notes = [
            f"no {metric.name}: {metric.undefined}"
            for name, metric in task.all_metrics.items()
            if np.isnan(values[name]) and not metric.pooled
        ]
        note = "; ".join(filter(None, [*notes, on_test.why_empty(values)]))
        scores.append({**keys, **values, **row, "note": note, "why": on_test.why_empty(values)})
        ways.append(compared.assign(**keys))
        histograms += _histograms(slides["label"], maps) if task.has_negatives else []
        tests.append(test.assign(**keys))
    counts = pd.DataFrame(histograms, columns=["map", "label", "low", "high", "patches"])
    table = pd.DataFrame(scores)
    estimates = {name: resamples.of_bags(task, name, pd.concat(tests)) for name in task.all_metrics}
    estimates |= {name: resamples.estimate(MAP_METRICS[name], chosen[name]) for name in chosen}
    # Each of these is a share, as precision is.
    of_maps = {
        key: resamples.estimate(MAP_METRICS["patch_precision"], own) for key, own in by_map.items()
    }
    return {
        "scores": table.drop(columns="why"),
        **stored(estimates, table, {**task.all_metrics, **MAP_METRICS}),
        "ways": pd.concat(ways, ignore_index=True),
        "histograms": counts.groupby(["map", "label", "low", "high"], as_index=False).sum(),
        "contrasts": contrasts(of_maps),
    }


def _scored(
    seed: int, cases: "pd.Series[str]", has_tumour: Sequence[bool], statistic: Statistic
) -> Scored:
    scarce = np.array(has_tumour) if any(has_tumour) else np.ones(len(cases), dtype=bool)
    return Scored(
        seed, lambda times: np.array(list(map(statistic, times))), cases.to_numpy(), scarce
    )


class _Part:
    """The slides of a validation or test set whose tumour is fully known."""

    def __init__(
        self, ids: Iterable[str], maps: Mapping[str, SlideMaps], truths: Mapping[str, SlideTruth]
    ) -> None:
        self.ids = [slide for slide in ids if slide in truths]
        self._maps = [maps[slide] for slide in self.ids]
        self._truths = [truths[slide] for slide in self.ids]
        self.has_tumour = [bool(truth.labels.any()) for truth in self._truths]
        self._any = next(iter(maps.values()))
        self.kinds = [kind for kind in self._any.values if not kind.startswith(CLASS_MAP)]

    def __len__(self) -> int:
        return len(self.ids)

    def statistics(self, settings: Localisation) -> Iterator[tuple[Way, Statistic]]:
        """Every way to read the maps. The first of each metric is the default."""
        ranked, stretched = [m.ranked() for m in self._maps], [m.stretched() for m in self._maps]
        counts = [truth.count for truth in self._truths]
        pairs = [
            rivals(maps.frame.squared(maps.positions), maps.step, settings.peak_radius)
            for maps in self._maps
            if maps.positions is not None and maps.step and None not in counts
        ]
        for kind in self.kinds:
            if kind == "total_uncertainty":  # the paper compares its two parts only
                continue
            view = View(
                [slide[kind] for slide in ranked],
                [slide[kind] for slide in stretched],
                settings.thresholds,
                [truth.labels for truth in self._truths],
                [truth.lesions for truth in self._truths],
                [count or 0 for count in counts],
                pairs if len(pairs) == len(self) else None,
            )
            for name, metric in MAP_METRICS.items():
                for threshold, statistic in metric.function(view).items():
                    yield (name, kind, threshold), statistic

    def why_empty(self, values: Mapping[str, float]) -> str:
        """Why a metric of maps has no value, if one has none."""
        if not any(np.isnan(values[metric]) for metric in MAP_METRICS):
            return ""
        placed = self._any.positions is not None
        if SCORE not in self._any.values:
            return "no localisation: the model scores no patch"
        if not any(self.has_tumour):
            cause = "no test slide has outlined tumour" if placed else "the bags have no positions"
            return f"no localisation: {cause}"
        if np.isnan(values["patch_auroc_within"]):
            return "no patch AUROC within slides: every patch of a tumour slide is tumour"
        if not placed:
            return "no lesion FROC: the bags have no positions"
        if any(truth.count is None for truth in self._truths):
            return "no lesion FROC: it needs outlines and the slides' mpp"
        return "no lesion FROC: no lesion on a test slide is large enough to score"


def _compare(
    on_val: Mapping[Way, Statistic], on_test: Mapping[Way, Statistic], n_val: int, n_test: int
) -> pd.DataFrame:
    """Each way's value on both parts. Validation alone decides which is `chosen`."""
    rows = [
        (*way, on_val[way](np.ones(n_val)) if way in on_val else np.nan, test(np.ones(n_test)))
        for way, test in on_test.items()
    ]
    frame = pd.DataFrame(rows, columns=[*_WAY, "val", "test"])
    merit = frame["val"].astype(float).fillna(-1)
    return frame.assign(
        chosen=frame.index.isin(merit.groupby(frame["metric"]).idxmax()),
        chosen_for_map=frame.index.isin(merit.groupby([frame["metric"], frame["map"]]).idxmax()),
    )


def _histograms(
    labels: "pd.Series[int]", maps: Mapping[str, SlideMaps]
) -> list[tuple[str, int, float, float, int]]:
    slides = [maps[slide].ranked() for slide in labels.index]
    for name in slides[0].keys() - UNCERTAINTIES:
        for slide, values in zip(slides, scaled_together([s[name] for s in slides]), strict=True):
            slide[name] = values
    return [
        (name, label, low, high, count)
        for slide, label in zip(slides, labels, strict=True)
        for name, values in slide.items()
        for (low, high), count in zip(
            pairwise(_EDGES), np.histogram(values.clip(0, 1), _EDGES)[0], strict=True
        )
    ]
