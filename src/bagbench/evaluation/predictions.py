"""A model's predictions for a test set of labelled bags, on disk."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bagbench.atomic import StrPath
from bagbench.bags.store import Bags, labels_of
from bagbench.formats import write_frame


def write_predictions(
    path: StrPath, bags: Bags, logits: ArrayLike, details: Mapping[str, Any]
) -> None:
    log_odds = np.asarray(logits, dtype=np.float64)
    frame = pd.DataFrame(
        {
            "bag_id": bags.ids,
            "label": labels_of(bags),
            "logit": log_odds,
            "probability": np.exp(-np.logaddexp(0, -log_odds)),
        }
    )
    write_frame(path, frame, "predictions", details)
