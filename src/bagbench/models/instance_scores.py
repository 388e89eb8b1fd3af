"""The scale on which the models that fit themselves score instances."""

import math

from torch import Tensor


def squashed(deviations: Tensor) -> Tensor:
    """Standard deviations above the background as scores in (0, 1), with a half at 1.

    Unlike a sigmoid's, these tails are too long to round to 0 or 1, so scores keep their order.
    """
    return 0.5 + (deviations - 1).atan() / math.pi
