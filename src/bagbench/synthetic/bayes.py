"""The Bayes estimator of the Shifted Mean process."""

import numpy as np
from numpy.typing import NDArray

from bagbench.bags.store import Bags
from bagbench.config.synthetic import ShiftedMean
from bagbench.errors import InputError


def process_of(bags: Bags) -> tuple[ShiftedMean, float]:
    """The settings and the shift Δ that synthetic bags were drawn with."""
    if not {"data", "delta"} <= bags.settings.keys():
        raise InputError("these bags are not synthetic, so they have no Bayes estimator.")
    return ShiftedMean(**bags.settings["data"]), bags.settings["delta"]


def bayes_log_odds(bags: Bags) -> NDArray[np.float64]:
    """(B,) the exact log-odds that each bag is positive, eqs 9–11, in time linear in the bag.

    In the ratio of eq. 11 to eq. 10, all but the block's discriminative features cancel.
    """
    data, delta = process_of(bags)
    centred = bags.features[:, : data.k].astype(np.float64) - data.mu
    evidence = delta / data.sigma**2 * (centred - delta / 2).sum(axis=1)  # (T,) log density ratio
    log_ratios = np.empty(len(bags))
    for bag, values in enumerate(np.split(evidence, bags.starts[1:])):
        running = np.cumulative_sum(values, include_initial=True)
        blocks = running[data.r :] - running[: -data.r]
        log_ratios[bag] = np.logaddexp.reduce(blocks) - np.log(len(blocks))
    return log_ratios + float(np.log(data.q_pos / (1 - data.q_pos)))
