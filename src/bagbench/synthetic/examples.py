"""The two bags that Fig. 2 shows."""

import numpy as np
import pandas as pd

from bagbench.bags.store import Bags, labels_of
from bagbench.synthetic.bayes import process_of


def example_bags(bags: Bags) -> pd.DataFrame:
    """The first feature of the first negative and the first positive bag, and its distribution."""
    assert bags.instance_labels is not None
    data, delta = process_of(bags)
    frames = []
    for label in (0, 1):
        bag = int(np.argmax(labels_of(bags) == label))
        rows = slice(bags.starts[bag], bags.starts[bag] + bags.sizes[bag])
        shifted = bags.instance_labels[rows]
        columns = {
            "label": label,
            "instance": np.arange(1, len(shifted) + 1),
            "shifted": shifted,
            "mean": data.mu + delta * shifted,
            "sd": data.sigma,
            "value": bags.features[rows, 0],
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
