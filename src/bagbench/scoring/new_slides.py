"""Applies the models of all folds and seeds to another cohort."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from bagbench.cohorts.familiar import remoteness
from bagbench.cohorts.folds import describe_features
from bagbench.cohorts.listing import read_slides
from bagbench.cohorts.moments import unlike
from bagbench.cohorts.quality import usable_slides
from bagbench.cohorts.seen import seen_slides
from bagbench.cohorts.sheet import column_keys
from bagbench.cohorts.twins import Array, features_in
from bagbench.config.cards import SAME_SCALE
from bagbench.config.registry import READ_ORDER, entry
from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError, some
from bagbench.io.formats import read_frame
from bagbench.scoring.inference import infer_slides
from bagbench.scoring.maps import write_maps
from bagbench.scoring.predictions import write_predictions
from bagbench.training.fold_bags import SlideBags
from bagbench.training.weights import Weights, read_weights

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """A model's chosen weights, and what else is left of the cohort that they were trained on."""

    model: str
    files: Sequence[StrPath]
    table: StrPath | None  # its `slides.csv`, which may state a scale that imported bags lack
    folder: StrPath  # its `bags/`

    def slides(self) -> pd.DataFrame:
        """Those that trained or validated any of the weights. Without the folds, all of them."""
        if self.table is None:
            return pd.DataFrame({"slide_id": [], "case_id": []}, dtype=str)
        slides = read_slides(self.table).query("status == 'ok'").dropna(subset="label")
        names = {Path(file).stem.partition("_seed")[0] for file in self.files}
        folds = [Path(self.table).with_name("folds") / f"{name}.parquet" for name in names]
        if not all(map(Path.exists, folds)):
            return slides
        parts = pd.concat([read_frame(fold, "fold")[0] for fold in folds])
        return slides[slides["slide_id"].isin(parts.query("part != 'test'")["slide_id"])]


def new_slides(table: StrPath, skip_bad_slides: bool, unlisted: Collection[str]) -> pd.DataFrame:
    slides = read_slides(table)
    slides = usable_slides(
        slides[~slides["slide_id"].isin(unlisted)], skip_bad_slides, table, False
    )
    if slides.empty:
        raise InputError(f"{table}: every slide is bad. Put them right.")
    return slides


def predict_cohort(
    trained: Trained,
    cohort: str,
    slides: pd.DataFrame,
    folder: StrPath,
    outputs: Mapping[str, StrPath],
    device: torch.device,
    stated_unit: str = "slide",
    allow_unlike: bool = False,
) -> None:
    """Store the mean answer of the weights, for the `slides` and for their `patches`."""
    files, training = trained.files, trained.slides()
    members = [read_weights(file, [trained.model]) for file in files]
    stated = describe_features(training, {}) if len(training) else {}
    for file, weights in zip(files, members, strict=True):
        if "features" not in weights.details:
            raise InputError(f"{file}: this is no chosen slide model. Check slides.predict.folder.")
        kept = [[*map(w.details.get, ("roster", "features"))] for w in (weights, members[0])]
        if kept[0] != kept[1] or weights.task.names != members[0].task.names:
            raise InputError(
                f"{file} was trained on other slides, labels or classes than {files[0]}. One is "
                "left from an earlier config: move the older away."
            )
    features, seen = stated | members[0].details["features"], SlideBags(training, trained.folder)
    how = f"{files[0]} cannot predict the cohort '{cohort}'", allow_unlike, stated_unit, seen
    predict_slides(members, features, slides, folder, outputs, device, *how)


def predict_slides(
    members: Sequence[Weights],
    features: Mapping[str, Any],
    slides: pd.DataFrame,
    folder: StrPath,
    outputs: Mapping[str, StrPath],
    device: torch.device,
    refusal: str,
    allow_unlike: bool,
    stated_unit: str = "",
    trained: SlideBags | None = None,
) -> None:
    """`features` says what made the training bags. Without those, there is no `in_training`."""
    task, unit = members[0].task, members[0].details.get("unit") or "slide"
    remark_on_unit(unit, stated_unit or unit, slides)
    bags = SlideBags(slides[["slide_id", "case_id"]], folder, task, unit)
    new = describe_features(slides, {slide: bags.path(slide) for slide in slides["slide_id"]})
    if cause := mismatch(features, new):
        raise InputError(f"{refusal}: {cause}")
    model = members[0].spec.name
    is_needy = entry(model).needs_positions or (model in READ_ORDER and "names" in new)  # a table
    if is_needy and slides["step"].isna().any():
        raise InputError(f"{refusal}: it needs positions. Give `coords`, or a column of them.")
    columns = columns_by_name(features, new)
    if not allow_unlike:
        require_like(members[0], bags, columns, refusal)
    flags = {"in_training": seen_bags(members, trained, bags, columns)} if trained else {}
    if seen := sum(flags.get("in_training", ())):
        message = "%d of these %d bags, or their patients, trained the model: see `in_training`."
        _log.warning(message, seen, len(bags.table))

    votes, maps = infer_slides(members, bags, device, columns)
    flags |= unfamiliar_bags(members, bags, columns)
    known = bags.table.assign(**flags, sd=task.spread(votes), members=len(members))
    choices = pd.DataFrame(weights.details.get("choice", {}) for weights in members).filter(
        regex="^val_"
    )
    details = {"choice": choices.astype(float).mean().to_dict()}  # by which heatmaps pick a model
    write_predictions(outputs["slides"], known, votes, details, task)
    write_maps(outputs["patches"], maps)


def require_like(
    weights: Weights, bags: SlideBags, columns: Sequence[int] | None, refusal: str
) -> None:
    """Weights of the first two releases have no moments to compare."""
    features = (_read(bags.path(slide), columns) for slide in bags.slides["slide_id"])
    if "moments" in weights.details and (how := unlike(weights.details["moments"], features)):
        raise InputError(
            f"{refusal}: its features are grossly unlike the training cohort's, as {how}. Make "
            "both with the same encoder, and scale them alike. If you did, and the tissue itself "
            "differs so much, set the new cohort's `allow_unlike_features: true`."
        )


def seen_bags(
    members: Sequence[Weights], trained: SlideBags, new: SlideBags, columns: Sequence[int] | None
) -> Array:
    """For each new bag, whether it or its patient is among those that the weights have seen."""
    ours, theirs = (
        bags.slides.assign(file=bags.slides["slide_id"].map(bags.path).map(Path.resolve))
        for bags in (new, trained)
    )
    digests = {digest for weights in members for digest in weights.details.get("digests", ())}
    seen = seen_slides(ours, theirs, digests, lambda file: _read(file, columns))
    return new.table["case_id"].isin(ours.loc[seen, "case_id"]).to_numpy()


def unfamiliar_bags(
    members: Sequence[Weights], bags: SlideBags, columns: Sequence[int] | None
) -> dict[str, Array]:
    """The column `unfamiliar`, by the median member. Old weights and tiny cohorts give none."""
    if not (regions := [w.details["familiar"] for w in members if w.details.get("familiar")]):
        return {}
    pooled = (np.concatenate([_read(bags.path(s), columns) for s in ids]) for ids in bags.members)
    means = np.array([features.mean(axis=0, dtype=float) for features in pooled])
    return {"unfamiliar": np.median([remoteness(own, means) for own in regions], axis=0) > 1}


def _read(file: StrPath, columns: Sequence[int] | None) -> Array:
    return features_in(file) if columns is None else features_in(file).take(columns, axis=1)


def remark_on_unit(trained: str, stated: str, slides: pd.DataFrame) -> None:
    if trained != stated:
        message = "The model was trained with `unit: %s`, so it predicts each %s."
        _log.warning(message, trained, trained)
    if trained == "patient" and (slides["case_id"] == slides["slide_id"]).all():
        _log.warning(
            "The model pools a patient's slides, and these have no patients, so each stands for "
            "its own. Name their column as `columns.case_id`."
        )


def columns_by_name(trained: Mapping[str, Any], new: Mapping[str, Any]) -> list[int] | None:
    """Where each training feature lies among the new ones, if both have names."""
    if "names" not in trained or "names" not in new:
        return None
    ours, theirs = (column_keys(facts["names"]) for facts in (trained, new))
    return [theirs.index(name) if name in theirs else -1 for name in ours]


def mismatch(trained: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Why a model of one kind of features must not see the other, or "" if it may."""

    def differ(unit: str) -> bool:
        sides = [facts[unit] for facts in (trained, new) if unit in facts]
        return len(sides) == 2 and max(sides) > SAME_SCALE * min(sides)

    fix = "Make the features of both cohorts with the same encoder and at the same scale."
    if trained["encoder"] != new["encoder"]:
        first, second = (facts["encoder"] or "an unnamed encoder" for facts in (trained, new))
        return f"it was trained on features from {first}, and these are from {second}. {fix}"
    if (region := trained.get("region")) != new.get("region"):
        bags = f"runs of {region} slices" if region else "whole scans"
        return f"it was trained on {bags}. Give both cohorts the same `region`, or neither."
    if differ("side"):
        sides = f"{trained['side']:.0f} µm, not {new['side']:.0f} µm"
        return f"it was trained on patches of {sides}. {fix}"
    if columns := columns_by_name(trained, new):
        lacking = [name for name, at in zip(trained["names"], columns, strict=True) if at < 0]
        if not lacking:
            return ""
        return (
            f"it was trained on {some(lacking)}, which this table's features lack. Add that, and "
            "list the features under `columns.features` if one is the same throughout each bag."
        )
    if trained["width"] != new["width"]:
        return f"it was trained on {trained['width']} features, not {new['width']}. {fix}"
    if "side" in trained and "side" in new:  # without it, the step stands in for it
        return ""
    if differ("microns"):
        sides = f"{trained['microns']:.0f} µm, not {new['microns']:.0f} µm"
        return f"it was trained on patches of {sides}. {fix}"
    if differ("pixels") and not new["encoder"] and not ("microns" in trained and "microns" in new):
        sides = f"{trained['pixels']:g} pixels, not {new['pixels']:g}"
        return f"it was trained on patches of {sides}. {fix} If they are, give each its `mpp`."
    return ""
