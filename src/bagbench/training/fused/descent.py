"""The loss's gradient and the optimiser's step, as `StackedSgd` has them."""

from bagbench.training.fused.lanes import (
    Floats,
    fma,
    full,
    get,
    if_greater,
    kernel,
    put,
    sigmoid,
    sqrt,
)


@kernel
def cross_entropy_back(logits: Floats, labels: Floats, d_logits: Floats) -> None:
    """The gradient of the batch's mean cross-entropy."""
    for bag in range(len(logits)):
        put(d_logits, bag, (sigmoid(get(logits, bag)) - labels[bag]) / len(logits))


@kernel
def descend(
    weights: Floats,
    gradient: Floats,
    velocity: Floats,
    lr: Floats,
    penalty: Floats,
    l1: bool,
    momentum: float,
    clip: float,
) -> None:
    """Add the penalty's gradient, clip each cell's sum, and step. `gradient` ends as zeros."""
    strength, squares = get(penalty, 0) * (0.5 if l1 else 1), full(0)
    for p in range(len(weights)):
        slope = get(weights, p)
        if l1:
            slope = if_greater(slope, 0, 1, if_greater(0, slope, -1, slope))
        summed = fma(slope, strength, get(gradient, p))
        put(gradient, p, summed)
        squares = fma(summed, summed, squares)
    shrink = clip / (sqrt(squares) + 1e-6)
    shrink, rate = if_greater(shrink, 1, 1, shrink), get(lr, 0) * -1
    for p in range(len(weights)):
        speed = fma(get(gradient, p), shrink, get(velocity, p) * momentum)
        put(velocity, p, speed)
        put(weights, p, fma(speed, rate, get(weights, p)))
        put(gradient, p, full(0))
