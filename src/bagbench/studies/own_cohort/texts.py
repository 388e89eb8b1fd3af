"""The sentences of a cohort's report that follow from its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bagbench.config.registry import FLOOR, POSITION
from bagbench.report.privacy import shared_sentences
from bagbench.report.tables import with_interval
from bagbench.report.words import in_a_sentence, listed
from bagbench.studies.own_cohort.results import Results, lead_in

_MUCH = 0.1  # of the floor's distance from chance


def answer(level: float, **files: Any) -> list[str]:
    return answer_of(Results(**files), level)


def answer_of(results: Results, level: float) -> list[str]:
    warning, rows = site_warning(results), results.baselines
    parts = [warning, headline(results, level), _at_threshold(results), _beside_covariates(results)]
    if (
        not warning
        and "floor_by_site" in rows
        and rows["site"]["low"] > (results.primary.chance or 0)
    ):
        parts.append(_on_sites(results))
    if position := rows.get(POSITION):
        parts.append(_alone("Position alone, without the image, has", position, results))
    return [results.facts.say(part) for part in (*parts, _on_runs(results)) if part]


def _on_runs(results: Results) -> str:
    if not (size := results.facts.region):
        return ""
    cases, highest = results.facts.cases, results["splits"].groupby("case_id")["label"].max()
    text = f"A bag is a run of {size} adjacent slices, and not a whole scan."
    if highest.all():
        text += f" All {len(highest)} {cases} have a lesion, so this asks only where it is."
    return text


def outside(source: str, level: float, **files: Any) -> list[str]:
    results = Results(**files)
    row, metric, splits = results.answer[results.task.primary], results.primary, results["splits"]
    chosen = f", which validation within '{source}' chose," if len(results.contenders) > 1 else ""
    lines = [
        f"{results.chosen_label}{chosen} was applied unchanged to {splits['case_id'].nunique()} "
        f"new {results.facts.cases}."
    ]
    if pd.isna(row["value"]):
        lines.append(f"There is no {metric.name}, as {row['note']}.")
    else:
        verdict = _verdict(row["low"], row["high"], metric.chance or 0, "above", "below")
        lines += [
            f"Its {in_a_sentence(metric.name)} is {with_interval(row, 'value')}.",
            f"That is {verdict} chance.",
            _against_the_floor(results),
            f"Intervals are {100 * level:g}%, over {results.facts.groups}.",
        ]
    if seen := results.as_text("predicted").query("in_training == 'True'")["case_id"].nunique():
        lines.append(f"Left out: {seen} {results.facts.cases} that '{source}' has too.")
    if "unfamiliar" in (tests := results.chosen_tests) and tests["unfamiliar"].any():
        lines.append(f"{tests['unfamiliar'].mean():.0%} of the bags are unlike the training ones.")
    return [results.facts.say(part) for part in (" ".join(lines), _at_threshold(results)) if part]


def headline(results: Results, level: float) -> str:
    row, metric, facts = results.answer[results.task.primary], results.primary, results.facts
    if pd.isna(row["value"]):
        return f"There is no {metric.name}: in every fold, {row['note']}."
    tested = results["splits"].query("part == 'test'")
    if row["folds_scored"] < row["folds"]:
        scored = results["scores"].dropna(subset=results.task.primary)["fold"]
        tested = tested[tested["fold"].isin(scored)]
    over = f"{tested['case_id'].nunique()} {facts.cases}"
    if tested["group"].nunique() < tested["case_id"].nunique():
        over += f" in {tested['group'].nunique()} {facts.groups}"
    times, count = results.choices["model"].value_counts(), len(results.contenders)
    picks = [f"{results.label(str(model))} in {n}" for model, n in times.items()]
    verdict = _verdict(row["low"], row["high"], metric.chance or 0, "above", "below")
    way = f"Choosing among {count} models within each fold"
    lines = [
        f"{way if count > 1 else results.chosen_label} gives a test "
        f"{in_a_sentence(metric.name)} of {with_interval(row, 'value')}.",
        f"That is {verdict} chance.",
    ]
    if row["folds_scored"] < row["folds"]:
        lines.append(
            f"It rests on {row['folds_scored']} of the {row['folds']} folds: in the rest, "
            f"{row['note']}."
        )
    if count > 1:
        lines.append(f"Validation chose {listed(picks)} of the {times.sum()} runs.")
    basis = f"Intervals are {100 * level:g}%, over {over} ({facts.split})."
    return " ".join([*lines, _against_the_floor(results), basis])


def site_warning(results: Results) -> str:
    """If the site alone does as well as the image, or the floor loses much in folds by site."""
    site, by_site = (results.baselines.get(name) for name in ("site", "floor_by_site"))
    if not (site and by_site):
        return ""
    chance = results.primary.chance or 0
    much = _MUCH * (by_site["minus_value"] - chance)
    falls = by_site["difference_high"] < 0 and -by_site["difference"] > much
    rivals = site["difference_high"] >= 0 or pd.isna(by_site["value"])
    if falls or (site["low"] > chance and rivals):
        return f"The hospital may give the label away. {_on_sites(results)}"
    return ""


def _on_sites(results: Results) -> str:
    site, by_site = results.baselines["site"], results.baselines["floor_by_site"]
    first = _alone(f"The site alone ({site['note']}) has", site, results)
    if pd.isna(by_site["value"]):
        return f"{first} No folds by site could be scored, so site and label cannot be told apart."
    floor, after = by_site["minus_value"], with_interval(by_site, "value")
    return f"{first} In folds by site, the linear floor goes from {floor:.3f} to {after}."


def _against_the_floor(results: Results) -> str:
    row = results.answer[results.task.primary]
    if pd.isna(row["lead"]):
        return f"This run did not train the linear floor, `{FLOOR}`."
    if set(results.choices["model"]) == {FLOOR}:
        return "That is the linear floor itself."
    verdict = _verdict(row["lead_low"], row["lead_high"], 0, "ahead of", "behind")
    floor = f"the linear floor, {results.label(FLOOR)} on mean features"
    return f"With a lead of {lead_in(row)}, it is {verdict} {floor}."


def _at_threshold(results: Results) -> str:
    rows = {name: results.answer.get(name) for name in ("sensitivity", "specificity")}
    parts = [
        f"{name} is {with_interval(row, 'value')}"
        for name, row in rows.items()
        if row and pd.notna(row["value"])
    ]
    if not parts:
        return ""
    return f"At the threshold that validation set for '{results.task.names[-1]}', {listed(parts)}."


def _beside_covariates(results: Results) -> str:
    if not (alone := results.baselines.get("covariates")) or pd.isna(alone["value"]):
        return ""
    both = results.baselines["covariates_and_image"]
    first = _alone(f"The covariates alone ({alone['note']}) have", alone, results)
    gain = lead_in(both, "difference")
    if both["difference_low"] > 0:
        return f"{first} The image adds {gain} to them."
    lowest = min(alone["low"], results.answer[results.task.primary]["low"])
    has_signal = lowest > (results.primary.chance or 0)
    repeats = ", so it may only repeat what they say" if has_signal else ""
    return f"{first} The image is not shown to add anything to them: its gain is {gain}{repeats}."


def _alone(subject: str, row: Mapping[Any, Any], results: Results) -> str:
    rank = _verdict(row["difference_low"], row["difference_high"], 0, "ahead of", "behind")
    score = f"{in_a_sentence(results.primary.name)} of {with_interval(row, 'value')}"
    return f"{subject} a test {score}, which is {rank} the image's."


def _verdict(low: float, high: float, mark: float, over: str, under: str) -> str:
    return over if low > mark else under if high < mark else "not shown to differ from"


def cohort(folder: str, heatmaps: Sequence[str], **files: Any) -> list[str]:
    results = Results(**files)
    facts, slides = results.facts, results["slides"]
    used = slides[slides["slide_id"].isin(results["splits"]["slide_id"])]
    bags = used.drop_duplicates(results.key)
    whose = f" of {used['case_id'].nunique()} patients" if facts.has_patients else ""
    has_patches = used["patches"].max() > 1
    size = (
        f"with a median of {used['patches'].median():g} patches"
        if has_patches
        else "each one vector"
    )
    width, unit = used["width"].iloc[0], "run" if facts.region else facts.unit
    lines = [
        f"The study has {len(used)} {facts.slides}{whose}, {size} of {width:g} features.",
        f"By {unit}: {results.task.count(bags['label'].tolist())}.",
    ]
    if not facts.has_patients:
        lines.append("No patients are known, so splits and intervals go by slide.")
    where = f"Each bag's answer is in {folder}/predictions.csv."
    where += f" {folder}/review.html lists the slides with the worst errors first."
    if heatmaps and has_patches:
        made = (
            "Heatmaps, GeoJSON for QuPath and top patches" if facts.has_positions else "Top patches"
        )
        made = "Pictures of the score along each bag, and top patches" if facts.of_scans else made
        where += f" {made} are in {', '.join(heatmaps)}, if the model scores patches."
    interpretation = " ".join(shared_sentences(facts.understood))
    return [facts.say(part) for part in (" ".join(lines), interpretation, where) if part]
