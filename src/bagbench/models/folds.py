"""Folds inside the training bags, for models that cross-validate."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def assign_folds(order: Tensor, groups: NDArray[Any] | None, most: int) -> Tensor:
    """(N,) each bag's fold, assigned round-robin in `order`.

    A group stays in one fold, and is ranked by its first bag. If there is only one, it is split.
    """
    ranks = order.argsort().numpy()
    if groups is not None and len(names := np.unique(groups)) > 1:
        codes, firsts = names.searchsorted(groups), np.full(len(names), len(ranks))
        np.minimum.at(firsts, codes, ranks)
        ranks = firsts.argsort().argsort()[codes]
    return torch.from_numpy(ranks % most)
