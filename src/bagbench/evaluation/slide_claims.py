"""The claims of Cui et al. about CAMELYON16, each as comparisons that our results can decide."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bagbench.evaluation.slide_terms import LOWER_IS_BETTER, MAPS, METRICS, POSTERIORS
from bagbench.evaluation.verdicts import Verdict
from bagbench.models.registry import label_of

VIS, SDPR, APCRF = (f"bayes_mil_{variant}" for variant in ("vis", "sdpr", "apcrf"))
_BASELINES = ("dsmil", "clam", "clam_t", "transmil_nystrom")
_PATCH = ("patch_precision", "patch_froc", "patch_auroc")
_SLIDE = ("accuracy", "auroc", "ece_per_slide")  # the last is the paper's ECE
_LOW_ATTENTION, _NEARLY_ALL = 0.1, 0.99


class _Lead(NamedTuple):
    """How far the side that is claimed to be better is ahead; NaN if either was not run."""

    what: str
    lead: float
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Evidence:
    differences: pd.DataFrame
    maps: pd.DataFrame
    histograms: pd.DataFrame
    posteriors: pd.DataFrame | None

    def beats(self, model: str, others: Iterable[str], metrics: Iterable[str]) -> list[_Lead]:
        known = self.differences.set_index(["model", "other", "metric"]).to_dict("index")
        leads = []
        for other, metric in product(others, metrics):
            pair = (other, model) if metric in LOWER_IS_BETTER else (model, other)
            values = known.get((*pair, metric), {"difference": np.nan}).values()
            leads.append(_Lead(f"{METRICS[metric]} over {label_of(other)}", *values))
        return leads

    def best_map(self, kind: str, metric: str) -> list[_Lead]:
        means = self.maps.set_index(["model", "map", "metric"])["mean"]
        return [
            _Lead(
                f"{label_of(model)}'s over its {MAPS[other].lower()}",
                means.get((model, kind, metric), np.nan)
                - means.get((model, other, metric), np.nan),
            )
            for model, other in product((VIS, SDPR, APCRF), MAPS)
            if other != kind
        ]

    def gaussian_is_best(self) -> list[_Lead]:
        if self.posteriors is None:
            return [_Lead("", np.nan)]
        means = self.posteriors.groupby("posterior").mean().reindex(list(POSTERIORS))
        return [
            _Lead(
                f"{METRICS[metric]} over {POSTERIORS[other]}",
                sign * (means[metric]["gaussian"] - means[metric][other]),
            )
            for other in ("concrete", "ensemble")
            for metric, sign in (("accuracy", 1), ("nll", -1))
        ]

    def quiet_on_negative_slides(self) -> list[_Lead]:
        bins = self.histograms.query("model == @SDPR and map == 'score' and label == 0")
        low = bins.loc[bins["high"] <= _LOW_ATTENTION, "patches"].sum()
        share = low / bins["patches"].sum() if len(bins) else np.nan
        what = f"the share of their patches under {_LOW_ATTENTION}, over {_NEARLY_ALL}"
        return [_Lead(what, share - _NEARLY_ALL)]


def judge_claims(evidence: Evidence, why_not: str) -> pd.DataFrame:
    """A claim holds if every one of its comparisons goes its way, as the paper argues by means.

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
    }
    rows = [(claim, *_judged(leads, why_not)) for claim, leads in claims.items()]
    return pd.DataFrame(rows, columns=["claim", "evidence", "verdict"])


def _judged(leads: Sequence[_Lead], why_not: str) -> tuple[str, str]:
    if why_not or any(np.isnan(lead.lead) for lead in leads):
        return why_not or "A model or a metric that it needs is missing.", Verdict.NOT_RUN.value
    least, won = min(leads, key=lambda lead: lead.lead), sum(lead.lead > 0 for lead in leads)
    text, interval = f"Ahead in {won} of {len(leads)} comparisons", ""
    if not np.isnan(least.low):
        text += f", in {sum(lead.low > 0 for lead in leads)} by an interval above 0"
        interval = f" [{least.low:+.3f}, {least.high:+.3f}]"
    text += f". Smallest lead: {least.what}, {least.lead:+.3f}{interval}."
    return text, Verdict.of(won == len(leads)).value
