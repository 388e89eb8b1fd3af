"""Without positions, `scan` and `supervised` make nothing of the order of a bag's instances."""

from dataclasses import replace

import numpy as np
import pytest

import bagbench
from bagbench.io.errors import InputError
from tests.support.planted_lesions import planted

both = pytest.mark.parametrize("name", ["scan", "supervised"])


def unplaced(bags, rows=slice(None)):
    own = {"features": bags.features[rows], "instance_labels": bags.instance_labels[rows]}
    return replace(bags, positions=None, step=None, **own)


@both
def test_shuffled_rows_give_the_same_fit(name):
    bags, random = planted([24] * 30, shift=1.0), np.random.default_rng(0)
    drift = np.repeat(random.normal(size=(120, 1)), 6, axis=0) * random.normal(size=6)
    bags = replace(bags, features=bags.features + 3 * drift.astype("f"))
    rows = random.permuted(np.arange(720).reshape(30, 24), axis=1).ravel()
    stored, shuffled = (
        bagbench.predict(bagbench.fit(name, own, own), own)
        for own in (unplaced(bags), unplaced(bags, rows))
    )
    assert np.ptp(stored) > 1
    np.testing.assert_allclose(shuffled, stored, rtol=1e-2, atol=1e-2)


@both
def test_a_fit_that_found_a_window_refuses_bags_without_positions(name):
    model = bagbench.fit(name, bags := planted([36] * 16), bags)
    with pytest.raises(InputError, match="give these bags positions"):
        bagbench.predict(model, unplaced(bags))
