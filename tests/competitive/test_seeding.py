import numpy as np
import pytest

from hebbkit._engine import driver
from hebbkit.competitive._seeding import spread_prototypes


@pytest.mark.parametrize("n_features", [20, 300])
def test_many_centres_cover_as_many_clusters(rng, n_features):
    centres, labels = rng.normal(size=(200, n_features)), np.arange(4000) % 200
    X = centres[labels] + 0.1 * rng.normal(size=(4000, n_features))
    found = spread_prototypes(X, 200, 0, n_iterations=0)
    nearest = np.square(found[:, None] - centres).sum(axis=2).argmin(axis=1)
    assert len(np.unique(nearest)) >= 198


def test_rounds_pick_no_row_twice_though_a_few_hold_most_of_the_error(rng):
    X = rng.normal(size=(600, 3)) * 1.5 ** (np.arange(600) % 150)[:, None]
    assert len(np.unique(spread_prototypes(X, 300, 0, n_iterations=0), axis=0)) == 300


def test_the_slices_do_not_change_the_centres(rng, monkeypatch):
    X = rng.normal(size=(900, 5))
    whole = spread_prototypes(X, 150, 0)
    monkeypatch.setattr(driver, "FIRST_SLICE_WORK", 1)
    monkeypatch.setattr(driver, "SLICE_SECONDS", 0)
    np.testing.assert_array_equal(spread_prototypes(X, 150, 0), whole)
