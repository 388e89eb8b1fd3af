"""Pooling over the (T, C) values of instances. Bag b has the rows from `bounds[b]` on."""

import numpy as np

from bagbench.training.fused.lanes import (
    Floats,
    Indices,
    exp,
    fma,
    full,
    get,
    if_greater,
    kernel,
    maximum,
    put,
    sigmoid,
)


@kernel
def largest(values: Floats, bounds: Indices, pooled: Floats, places: Floats) -> None:
    """Fill in each bag's largest value, and where in the bag it first occurs."""
    for bag in range(len(pooled)):
        best, place = get(values, bounds[bag]), full(0)
        for t in range(bounds[bag] + 1, bounds[bag + 1]):
            place = if_greater(get(values, t), best, t - bounds[bag], place)
            best = maximum(best, get(values, t))
        put(pooled, bag, best)
        put(places, bag, place)


@kernel
def attend(scores: Floats, values: Floats, bounds: Indices, pooled: Floats) -> None:
    """Turn the scores into their softmax within each bag, and average the values under it."""
    for bag in range(len(pooled)):
        rows = range(bounds[bag], bounds[bag + 1])
        top, mass, mean = full(-np.inf), full(0), full(0)
        for t in rows:
            top = maximum(top, get(scores, t))
        for t in rows:
            put(scores, t, exp(get(scores, t) - top))
            mass += get(scores, t)
        for t in rows:
            put(scores, t, get(scores, t) / mass)
            mean = fma(get(scores, t), get(values, t), mean)
        put(pooled, bag, mean)


@kernel
def attend_back(
    weights: Floats,
    values: Floats,
    bounds: Indices,
    pooled: Floats,
    d_pooled: Floats,
    d_scores: Floats,
    d_values: Floats,
) -> None:
    for bag in range(len(pooled)):
        for t in range(bounds[bag], bounds[bag + 1]):
            share = get(weights, t) * get(d_pooled, bag)
            put(d_values, t, share)
            put(d_scores, t, share * (get(values, t) - get(pooled, bag)))


@kernel
def convolve(values: Floats, bounds: Indices, taps: Floats, bias: Floats, result: Floats) -> None:
    """Along each bag, with zeros beyond its ends."""
    reach = len(taps) // 2
    for bag in range(len(bounds) - 1):
        for t in range(bounds[bag], bounds[bag + 1]):
            summed = get(bias, 0)
            for s in range(max(bounds[bag], t - reach), min(bounds[bag + 1], t + reach + 1)):
                summed = fma(get(taps, s - t + reach), get(values, s), summed)
            put(result, t, summed)


@kernel
def convolve_back(
    values: Floats,
    bounds: Indices,
    taps: Floats,
    d_result: Floats,
    d_values: Floats,
    d_taps: Floats,
    d_bias: Floats,
) -> None:
    reach, summed = len(taps) // 2, full(0)
    for tap in range(len(taps)):
        put(d_taps, tap, full(0))
    for bag in range(len(bounds) - 1):
        for s in range(bounds[bag], bounds[bag + 1]):
            slope = full(0)
            for t in range(max(bounds[bag], s - reach), min(bounds[bag + 1], s + reach + 1)):
                tap = s - t + reach
                slope = fma(get(taps, tap), get(d_result, t), slope)
                put(d_taps, tap, fma(get(values, s), get(d_result, t), get(d_taps, tap)))
            put(d_values, s, slope)
            summed += get(d_result, s)
    put(d_bias, 0, summed)


@kernel
def smooth(
    x: Floats,
    bounds: Indices,
    rows: Indices,
    matrix: tuple[Indices, Indices, Floats],
    alpha_logit: Floats,
    steps: int,
    result: Floats,
    partner: Floats,
    d_alpha_logit: Floats,
    spare: Floats,
) -> None:
    """result = P·x, where P = αⁿAⁿ + (1 − α) Σ αᵏAᵏ over k < n is n steps of smAP's smoothing.

    It also gives the derivative of ⟨result, partner⟩ by α's logit, so that with Aᵀ it is its own
    backward pass. `matrix` is A for the whole data set, whose `rows` the batch has: where a row's
    entries start, their columns less their row, and their values. `spare` holds two bags.
    """
    firsts, shifts, entries = matrix
    alpha, d_alpha = sigmoid(get(alpha_logit, 0)), full(0)
    for bag in range(len(bounds) - 1):
        low, high = bounds[bag], bounds[bag + 1]
        old, new = -low, high - 2 * low  # Aᵏx is in the rows of `spare` from old + low on
        overlap, power, d_power = full(0), full(1), full(0)
        for t in range(low, high):
            put(spare, old + t, get(x, t))
            put(result, t, (1 - alpha) * get(x, t))
            overlap = fma(get(x, t), get(partner, t), overlap)
        d_alpha = d_alpha - overlap
        for k in range(1, steps + 1):
            power, d_power = power * alpha, fma(d_power, alpha, power)
            factor, d_factor, overlap = power, d_power, full(0)
            if k < steps:
                factor, d_factor = (1 - alpha) * power, (1 - alpha) * d_power - power
            for t in range(low, high):
                row, mixed = np.uint64(rows[np.uint64(t)]), full(0)
                for e in range(np.uint64(firsts[row]), np.uint64(firsts[row + np.uint64(1)])):
                    mixed = fma(entries[e], get(spare, old + t + shifts[e]), mixed)
                put(spare, new + t, mixed)
                put(result, t, fma(factor, mixed, get(result, t)))
                overlap = fma(mixed, get(partner, t), overlap)
            d_alpha = fma(d_factor, overlap, d_alpha)
            old, new = new, old
    put(d_alpha_logit, 0, d_alpha * alpha * (1 - alpha))
