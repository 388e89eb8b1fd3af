"""Times to an event, some of them censored. A model's one output is the log of a hazard ratio.

Cox's partial likelihood compares patients, so it cannot train on one bag at a time. With the
baseline hazard Λ₀ held at the training part's Nelson–Aalen estimate, the same model's full
likelihood can: a bag with output f, time t and event δ costs Λ₀(t)·exp(f) − δ·f.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bagbench import metrics
from bagbench.tasks.base import (
    Array,
    LabelCell,
    LabelSpec,
    Linear,
    Metric,
    ParsedLabels,
    Point,
    Task,
    varied,
)
from bagbench.tasks.follow_up import biased_times, read_events, time_columns
from bagbench.tasks.numbers import read_numbers

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

_LARGEST_LOG = 20.0  # beyond it, exp goes on as a straight line and cannot overflow


@dataclass(frozen=True)
class Survival(Task):
    kind, primary, linear_name = "survival", "c_index", "Cox"
    objective = (
        "the negative log-likelihood of proportional hazards, with the training part's "
        "Nelson–Aalen estimate as the baseline"
    )
    loss_name = "Cox's negative log partial likelihood for each event, less that of equal risks"
    error_name = "the share of the fold's other test bags that are put in the wrong order with it"
    figures = ("survival",)
    tables = ("hazards", "horizons")
    roles = (("time",), ("event", "censored"))
    columns: ClassVar[Mapping[str, str]] = {"label": "Int64", "time": "float64"}

    names: tuple[str, ...] = ("censored", "with the event")
    times: tuple[float, ...] = ()  # of the training events
    hazards: tuple[float, ...] = ()  # Λ₀ at each

    @classmethod
    def read(
        cls, slides: Mapping[str, LabelCell], spec: LabelSpec, problems: list[str]
    ) -> ParsedLabels:
        role = "censored" if "censored" in spec.columns else "event"
        time, status = "` or `".join(time_columns(spec)), spec.columns.get(role, role)
        cells = {s: (cell.row, cell.time) for s, cell in slides.items()}
        times = read_numbers(cells, f"{spec.table}, `{time}`", problems)
        problems += [
            f"{spec.table}, `{time}`, row {slides[slide].row}: '{cells[slide][1]}' is before "
            "the start. Correct or empty it."
            for slide, value in times.items()
            if value < 0
        ]
        events = read_events(slides, f"{spec.table}, `{status}`", status, role, problems)
        problems += biased_times(slides, events, spec)
        labels = {slide: event for slide, event in events.items() if slide in times}
        notes = dict.fromkeys(
            times.keys() ^ events.keys(), "it has a time or a status, but not both"
        )

        shown = [sorted({slides[s].label for s in labels if labels[s] == e}) for e in (1, 0)]
        event, censored = (" or ".join(values) or "nothing" for values in shown)
        meaning = f"In `{status}`, {event} is the event, and {censored} is censored."
        return ParsedLabels(cls(), labels, {s: times[s] for s in labels}, notes, remarks=[meaning])

    def unmet(self, labels: Array) -> str:
        if labels.shape[1:] == (2,) and varied(labels) and labels.min() >= 0:
            events = set(labels[:, 1].tolist())
            if 1 in events and events <= {0, 1}:
                return ""
        return "a row each of a time, and 1 for the event or else 0, with at least one event"

    @property
    def required(self) -> Sequence[int]:
        return [1]

    def labels(self, table: "pd.DataFrame") -> Array:
        """(B, 2) the time, and 1 for the event."""
        return table[["time", "label"]].to_numpy(float)

    def fitted(self, labels: Array) -> Self:
        """With the Nelson–Aalen estimate of the cumulative hazard at each event."""
        times, events = np.unique(labels[labels[:, 1] == 1, 0], return_counts=True)
        at_risk = len(labels) - np.sort(labels[:, 0]).searchsorted(times)
        hazards = np.cumsum(events / at_risk)
        return replace(self, times=tuple(times.tolist()), hazards=tuple(hazards.tolist()))

    def stored(self) -> dict[str, Any]:
        """Without the baseline: its times are patients' own, and only training needs it."""
        return Task.stored(replace(self, times=(), hazards=()))

    def targets(self, labels: Array) -> Array:
        """(B, 2) Λ₀ at the time, and 1 for the event."""
        passed = np.searchsorted(self.times, labels[:, 0], side="right")
        return np.stack([np.array([0, *self.hazards])[passed], labels[:, 1]], axis=1)

    def loss(self, outputs: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        hazard, event = targets.unbind(dim=-1)
        held = outputs.clamp(max=_LARGEST_LOG)
        losses = hazard * held.exp() * (1 + outputs - held) - event * outputs
        return losses.sum() if reduction == "sum" else losses.mean()

    def linear_fits(self, features: Array, labels: Array, c: float | None) -> list[Linear]:
        penalties = np.logspace(1, 5, 9) / (c or 1)
        return [(_cox(features, labels, penalty)[None], np.zeros(1)) for penalty in penalties]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        unordered = "no test bag is known to outlast one with the event"
        return {"c_index": Metric("C-index", metrics.c_index, chance=0.5, undefined=unordered)}

    def threshold(self, validation: "pd.DataFrame", point: Point) -> float:
        return float(validation["risk"].median())

    def decided(self, table: "pd.DataFrame", threshold: float | None) -> "pd.DataFrame":
        sides = np.where(table["risk"] > threshold, "high risk", "low risk")
        return table.assign(threshold=threshold, at_threshold=sides)

    def scarce(self, labels: Array) -> Array:
        return np.asarray(labels[:, 1] == 1)

    def validation_loss(self, labels: Array, outputs: Array) -> float:
        return metrics.partial_nll(labels, outputs) - metrics.partial_nll(labels, 0 * outputs)

    def answers(self, votes: Array) -> dict[str, Array]:
        return {"risk": votes.mean(axis=1)}

    def outputs_in(self, table: "pd.DataFrame") -> Array:
        return table["risk"].to_numpy(float)

    def in_words(self, table: "pd.DataFrame") -> dict[str, Array]:
        return {"event": table["label"].to_numpy()}

    def errors(self, table: "pd.DataFrame") -> "pd.DataFrame":
        (time, event), risk = self.labels(table).T, self.outputs_in(table)
        earlier = (event[:, None] == 1) & (time[:, None] < time)
        wrong = earlier & (risk[:, None] < risk)
        truths = zip(event.astype(int), time, strict=True)
        return table.assign(
            truth=[f"{('censored', 'event')[status]} at {when:g}" for status, when in truths],
            answer=self.verdicts(table),
            error=(wrong | wrong.T).sum(axis=1) / max(1, len(table) - 1),
        )

    def verdicts(self, table: "pd.DataFrame") -> list[str]:
        return [f"log hazard ratio {value:+.2f}" for value in table["risk"]]

    def outcome(self, labels: Array) -> dict[str, str]:
        """By the reverse Kaplan–Meier curve, so that early deaths do not shorten it."""
        times, followed = uncensored(labels)
        median = next((f"{time:g}" for time in times[followed <= 0.5]), "not reached")
        return {"Median follow-up": median}


def uncensored(labels: Array) -> tuple[Array, Array]:
    """Times, and the chance to be still followed after each. In a tie, the event comes first."""
    time, event = labels.T
    flipped = np.column_stack([np.where(event, np.nextafter(time, -np.inf), time), 1 - event])
    curve = kaplan_meier(flipped)
    return curve["time"], curve["survival"]


def kaplan_meier(labels: Array) -> dict[str, Array]:
    """The survival curve at each distinct time, with Greenwood's 95% band on the log-log scale."""
    times, index, counts = np.unique(labels[:, 0], return_inverse=True, return_counts=True)
    events, at_risk = np.bincount(index, labels[:, 1]), counts[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - events / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):  # the band has no width at 0 and at 1
        error = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events)))) / -np.log(survival)
    power = np.exp(NormalDist().inv_cdf(0.975) * np.nan_to_num(error))
    low, high = survival**power, survival ** (1 / power)
    return {"time": times, "survival": survival, "low": low, "high": high, "at_risk": at_risk}


def _cox(features: Array, labels: Array, penalty: float) -> Array:
    """The w that minimises Breslow's negative log partial likelihood, plus penalty · |w|² / 2."""
    from scipy.optimize import minimize

    order = np.argsort(labels[:, 0])
    x, times, events = features[order], labels[order, 0], labels[order, 1] == 1
    first, last = times.searchsorted(times), times.searchsorted(times, "right") - 1  # among ties

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        risks = x @ weights
        log_at_risk = np.logaddexp.accumulate(risks[::-1])[::-1][first]
        log_hazard = np.logaddexp.accumulate(np.where(events, -log_at_risk, -np.inf))[last]
        loss = (log_at_risk - risks)[events].sum() + penalty * weights @ weights / 2
        return loss, (np.exp(risks + log_hazard) - events) @ x + penalty * weights

    limits = {"ftol": 0, "gtol": 1e-8}
    fit = minimize(
        loss_and_gradient, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B", options=limits
    )
    return np.asarray(fit.x)
