"""The claims of Cui et al. about CAMELYON16, each as comparisons that paired intervals decide."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bagbench.config.registry import label_of
from bagbench.report.verdicts import Verdict
from bagbench.report.words import counted
from bagbench.scoring.intervals import DIFFERENCE
from bagbench.scoring.measures import (
    LOW_ATTENTION,
    MAPS,
    METRICS,
    NEARLY_ALL,
    POSTERIORS,
)

VIS, SDPR, APCRF, CRF = (f"bayes_mil_{variant}" for variant in ("vis", "sdpr", "apcrf", "crf"))
FEWEST_PATIENTS = 6  # five would all agree in sign by chance more than one time in twenty
_BASELINES = ("dsmil", "clam", "clam_t", "transmil_nystrom")
_PATCH = ("patch_precision", "patch_froc", "patch_auroc", "patch_auroc_within")
_SLIDE = ("accuracy", "auroc", "ece_per_slide")  # the last is the paper's ECE


class _Lead(NamedTuple):
    """How far the side that is claimed to be better is ahead; NaN if either was not run."""

    what: str
    lead: float
    low: float
    high: float
    lowest_seed: float
    highest_seed: float

    @property
    def won(self) -> bool:
        return Verdict.of_lead(self._asdict()) == Verdict.HOLDS

    @property
    def lost(self) -> bool:
        return Verdict.of_lead(self._asdict()) == Verdict.FAILS


@dataclass(frozen=True)
class Evidence:
    """Tables of paired differences, each with the columns `model`, `other` and `metric`."""

    tables: Sequence[pd.DataFrame]

    def lead(self, what: str, model: str, other: str, metric: str) -> _Lead:
        lower = metric in METRICS and METRICS[metric].lower_is_better
        key = [other, model, metric] if lower else [model, other, metric]
        for table in self.tables:
            rows = table[(table[["model", "other", "metric"]] == key).all(axis=1)]
            if len(rows):
                return _Lead(what, *rows[DIFFERENCE].iloc[0])
        return _Lead(what, *[np.nan] * len(DIFFERENCE))

    def beats(self, model: str, others: Iterable[str], metrics: Iterable[str]) -> list[_Lead]:
        return [
            self.lead(f"{METRICS[metric].label} over {label_of(other)}", model, other, metric)
            for other, metric in product(others, metrics)
        ]

    def best_map(self, kind: str, metric: str) -> list[_Lead]:
        return [
            self.lead(
                f"{label_of(model)}'s over its {MAPS[other].lower()}",
                f"{model} {kind}",
                f"{model} {other}",
                metric,
            )
            for model, other in product((VIS, SDPR, APCRF), MAPS)
            if other != kind
        ]

    def gaussian_is_best(self) -> list[_Lead]:
        return [
            self.lead(
                f"{METRICS[metric].label} over {POSTERIORS[other]}", "gaussian", other, metric
            )
            for other, metric in product(("concrete", "ensemble"), ("accuracy", "nll"))
        ]

    def quiet_on_negative_slides(self) -> list[_Lead]:
        what = f"the share of their patches under {LOW_ATTENTION}, over {NEARLY_ALL}"
        return [self.lead(what, f"{SDPR} score", "nearly all", "quiet_share")]


def judge_claims(evidence: Evidence, patients: int, why_not: str) -> pd.DataFrame:
    """A claim holds if it wins every comparison that it makes, and fails if it loses one.

    `why_not` says why this run cannot judge any claim, if it cannot.
    """
    beats, others = evidence.beats, (*_BASELINES, VIS, SDPR)
    claims = {
        "Tuning CLAM's temperature improves localisation": beats("clam_t", ["clam"], _PATCH),
        "Vis is more precise than the baselines": beats(VIS, _BASELINES, ["patch_precision"]),
        "SDPR localises better than Vis": beats(SDPR, [VIS], _PATCH),
        "APCRF localises best on all three metrics": beats(APCRF, others, _PATCH),
        "Data uncertainty is the most precise map": evidence.best_map(
            "data_uncertainty", "patch_precision"
        ),
        "Model uncertainty has the best FROC": evidence.best_map("model_uncertainty", "patch_froc"),
        "Vis has higher accuracy and lower ECE than DSMIL and CLAM": beats(
            VIS, ["dsmil", "clam"], ["accuracy", "ece_per_slide"]
        ),
        "SDPR has higher accuracy and AUROC than TransMIL": beats(
            SDPR, ["transmil_nystrom"], ["accuracy", "auroc"]
        ),
        "APCRF classifies best on all three metrics": beats(
            APCRF, [model for model in others if model != "clam_t"], _SLIDE
        ),
        "The Gaussian posterior has the best accuracy and NLL": evidence.gaussian_is_best(),
        "SDPR keeps attention near 0 on negative slides": evidence.quiet_on_negative_slides(),
        # Section 3.3 gives it "the most promising results", as an aid to localisation.
        "The full CRF localises better than Vis, SDPR and APCRF": beats(
            CRF, [VIS, SDPR, APCRF], _PATCH
        ),
    }
    rows = [(claim, *_judged(leads, patients, why_not)) for claim, leads in claims.items()]
    return pd.DataFrame(rows, columns=["claim", "evidence", "verdict"])


def _judged(leads: Sequence[_Lead], patients: int, why_not: str) -> tuple[str, str]:
    if why_not or any(np.isnan(lead[1:]).any() for lead in leads):
        return why_not or "A model or a metric that it needs is missing.", Verdict.NOT_RUN.value
    if patients < FEWEST_PATIENTS:
        too_few = f"An interval needs {FEWEST_PATIENTS} test patients, and there are {patients}."
        return too_few, Verdict.UNDECIDED.value
    won, lost = sum(lead.won for lead in leads), sum(lead.lost for lead in leads)
    least = min(leads, key=lambda lead: (not lead.lost, lead.won, lead.lead))
    text = (
        f"Of {counted(len(leads), 'comparison')}, won {won} and lost {lost}. Weakest: "
        f"{least.what}, {least.lead:+z.3f} [{least.low:+z.3f}, {least.high:+z.3f}]"
    )
    if least.lowest_seed != least.highest_seed:
        text += f", and by seed from {least.lowest_seed:+z.3f} to {least.highest_seed:+z.3f}"
    decided = lost or won == len(leads)
    return f"{text}.", (Verdict.of(not lost) if decided else Verdict.UNDECIDED).value
