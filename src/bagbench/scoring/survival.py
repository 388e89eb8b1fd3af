"""Hazard ratios and the time-dependent AUROC of risks that were predicted out of fold."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bagbench.metrics import auroc
from bagbench.scoring.covariates import terms
from bagbench.scoring.resamples import Resamples, Scored
from bagbench.tasks import Metric
from bagbench.tasks.base import Array
from bagbench.tasks.survival import uncensored

IMAGE = "Image"
_QUANTILES = (0.25, 0.5, 0.75)  # of the events' times
# A level without an event, or a term that repeats others, leaves the likelihood without a maximum.
# A negligible penalty gives it one, and that term a standard error beyond any real one.
_RIDGE, _NO_ESTIMATE = 1e-6, 10
_AUROC = Metric("AUROC", auroc, chance=0.5)


def by_patient(tests: pd.DataFrame) -> pd.DataFrame:
    """With `over`, how far a patient's risks lie above their threshold on average."""
    patients = tests.assign(over=tests["risk"] - tests.get("threshold", 0)).groupby("case_id")
    return patients.first().assign(over=patients["over"].mean())


def hazard_ratios(tests: pd.DataFrame, known: pd.DataFrame, resamples: Resamples) -> pd.DataFrame:
    """Cox models of patients, with a baseline hazard for each fold, as its risks are its own.

    `tests` has each bag once, and `known` each patient's covariates. The two forms of the image's
    risk are adjusted for all covariates, and a covariate for the others and the first form.
    """
    patients = by_patient(tests)
    over, known = patients["over"], known.loc[patients.index]
    in_fold = over.groupby(patients["fold"])
    standard = ((over - in_fold.transform("mean")) / in_fold.transform("std")).fillna(0)
    image = [
        pd.DataFrame({(IMAGE, "per standard deviation"): standard}),
        pd.DataFrame({(IMAGE, "high against low risk"): over > 0}, dtype=float),
    ]
    each = [terms(known[[name]], known[[name]]) for name in known]
    cox = partial(_cox, patients, resamples.level)

    def with_covariates(form: pd.DataFrame) -> pd.DataFrame:
        return cox(pd.concat([form, *each], axis=1))

    rows, together = [], with_covariates(image[0])
    for index, own in enumerate([*image, *each]):
        alone, adjusted = cox(own), with_covariates(own) if index == 1 else together
        listed: list[Any] = own.columns.tolist()
        for name, level in listed:
            is_image, row = index < len(image), {"term": name, "level": level or "per unit"}
            unit = 1 if level else known[name].std()
            for prefix, fit in {"": alone, "adjusted_": adjusted}.items():
                log_ratio, reach = fit.loc[name, level] / unit
                reach *= resamples.widening if is_image else 1
                ends = np.exp([log_ratio, log_ratio - reach, log_ratio + reach])
                row |= {prefix + n: v for n, v in zip(("ratio", "low", "high"), ends, strict=True)}
            if not is_image and level:
                reference = set(known[name].dropna()) - {level for _, level in listed}
                row["level"] += f" against {min(reference) if len(reference) == 1 else 'known'}"
            rows.append(row)
    table = pd.DataFrame(rows)
    return table if each else table[["term", "level", "ratio", "low", "high"]]


def _cox(patients: pd.DataFrame, level: float, features: pd.DataFrame) -> pd.DataFrame:
    """Each term's log ratio and the half-width of its interval, or NaN if it has no estimate.

    Where splits keep larger groups whole, the error is at least the one clustered by these.
    """
    from scipy.optimize import minimize
    from statsmodels.duration.hazard_regression import PHReg

    if features.columns.empty or not patients["label"].any():
        return pd.DataFrame(np.nan, features.columns, ["log_ratio", "reach"])
    time, event, fold = patients[["time", "label", "fold"]].to_numpy(float).T
    centred = (features - features.mean()).to_numpy()
    model = PHReg(time, centred, event, strata=fold, ties="efron", hasconst=False)
    ridge = _RIDGE * np.eye(centred.shape[1])
    fit = minimize(  # `PHReg.fit` fails outright if one term has no estimate
        lambda b: b @ ridge @ b / 2 - model.loglike(b),
        np.zeros(len(ridge)),
        method="trust-exact",
        jac=lambda b: ridge @ b - model.score(b),
        hess=lambda b: ridge - model.hessian(b),
    )
    covariance, groups = np.linalg.inv(fit.hess), patients["group"].to_numpy()
    error = plain = np.sqrt(np.diag(covariance))
    if (count := len(set(groups))) < len(patients):
        influence = pd.DataFrame(model.score_residuals(fit.x)).groupby(groups).sum() @ covariance
        error = np.maximum(plain, np.linalg.norm(influence, axis=0))
    found = {"log_ratio": fit.x, "reach": error * stdtrit(count - 1, (1 + level) / 2)}
    found = {name: np.where(plain < _NO_ESTIMATE, values, np.nan) for name, values in found.items()}
    return pd.DataFrame(found, features.columns)


def horizons(tests: pd.DataFrame, resamples: Resamples) -> pd.DataFrame:
    """The AUROC of an event by a time against none by then (Uno et al., 2007), as a mean of runs.

    An event weighs as much as censoring has thinned the cohort by its time.
    """
    labels = tests.drop_duplicates("case_id")[["time", "label"]].to_numpy(float)
    events, (steps, followed) = labels[labels[:, 1] == 1, 0], uncensored(labels)
    rows = []
    for horizon in (
        np.unique(np.quantile(events, _QUANTILES, method="lower")) if len(events) else ()
    ):
        runs = []
        for _, run in tests.groupby(["seed", "fold"]):
            known = run[(run["time"] > horizon) | (run["label"] == 1)]
            time, is_case = known["time"].to_numpy(), (known["time"] <= horizon).to_numpy()
            share = followed[steps.searchsorted(time, "right") - 1].clip(1 / len(labels))
            area = partial(
                _weighted, is_case, known["risk"].to_numpy(), np.where(is_case, share, 1)
            )
            runs.append(Scored(run["seed"].iloc[0], area, known["case_id"].to_numpy(), is_case))
        found = resamples.estimate(_AUROC, runs)
        counts = (events <= horizon).sum(), (labels[:, 0] > horizon).sum()
        rows.append((horizon, *counts, found.value, found.low, found.high))
    return pd.DataFrame(rows, columns=["time", "events", "at_risk", "value", "low", "high"])


def _weighted(is_case: Array, risks: Array, shares: Array, times: Array) -> Array:
    return auroc(is_case, risks, times / shares)
