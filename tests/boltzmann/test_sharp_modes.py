"""A restricted machine on modes so far apart that no Gibbs sweep crosses between them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hebbkit import RBM

SHARES = [0.7, 0.25, 0.05]
PROTOTYPES = np.random.default_rng(1).random((3, 100)) < 0.5
PROTOTYPES[:, 0] = True


def noisy_copies(n_rows, rng):
    return PROTOTYPES[rng.choice(3, n_rows, p=SHARES)] ^ (rng.random((n_rows, 100)) < 0.05)


def shares_of(rows):
    return np.bincount(cdist(rows, PROTOTYPES).argmin(axis=1), minlength=3) / len(rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_gives_the_modes_their_shares(rng, seed):
    model = RBM(random_state=seed).fit(noisy_copies(4000, rng))
    assert shares_of(model.sample(500)) == pytest.approx(SHARES, abs=0.1)


def test_a_stream_gives_the_modes_their_shares(rng):
    model = RBM(random_state=0).partial_fit(noisy_copies(160_000, rng))
    assert shares_of(model.sample(500)) == pytest.approx(SHARES, abs=0.12)


def test_samples_come_from_a_narrow_mode_that_no_chain_is_in():
    # With all hidden units on, the machine has e**2 times the mass that it has with all off.
    n_hidden, n_visible = 30, 60
    field = -6 + 0.4 * n_hidden
    bias = (2 - n_visible * (np.logaddexp(0, field) - np.logaddexp(0, -6))) / n_hidden
    model = RBM.from_parameters(np.full((n_hidden, n_visible), 0.4), bias, -6.0, random_state=0)
    assert model.sample(1000).mean() == pytest.approx(1 / (1 + np.exp(-2)), abs=0.05)


def test_a_weak_cue_is_completed_from_all_the_modes(rng):
    X = noisy_copies(4000, rng)
    model, cue = RBM(12, random_state=0).fit(X), np.r_[1, np.full(99, np.nan)]
    for seed in range(3):
        chances = model.complete([cue], probabilities=True, random_state=seed)
        assert chances[0, 1:] == pytest.approx(X[:, 1:].mean(axis=0), abs=0.07)


def test_a_weak_cue_of_numbers_and_categories_is_completed_from_all_the_modes(rng):
    kinds = rng.choice(3, 3000, p=[0.6, 0.3, 0.1])
    X = np.c_[rng.normal(np.c_[kinds == 1, kinds == 2, kinds] * 8.0), np.eye(3)[kinds]]
    model = RBM(8, categorical=[range(3, 6)], random_state=0).fit(X)
    cues = np.full((2, 6), np.nan)
    cues[0, 0], cues[1, 3:] = 0, [0, 1, 0]
    rows, filled = model.sample(50_000), model.complete(cues, probabilities=True)
    assert filled[0, 3:] == pytest.approx(rows[abs(rows[:, 0]) < 0.5, 3:].mean(axis=0), abs=0.04)
    assert filled[1, :3] == pytest.approx(rows[rows[:, 4] == 1, :3].mean(axis=0), abs=0.3)


def test_a_narrow_stream_learns_that_one_category_follows_another(rng):
    first = rng.choice(5, 60_000, p=[0.6, 0.25, 0.1, 0.04, 0.01])
    second = np.where(rng.random(len(first)) < 0.9, first, rng.integers(5, size=len(first)))
    model = RBM(categorical=[range(5), range(5, 10)], random_state=0)
    rows = model.partial_fit(np.c_[np.eye(5)[first], np.eye(5)[second]]).sample(4000)
    assert rows[rows[:, 1] == 1, 6].mean() == pytest.approx(0.92, abs=0.1)


def test_a_completed_row_is_one_that_occurs():
    rows = np.c_[np.ones(3), np.eye(3)]
    model = RBM(random_state=0).fit(np.repeat(rows, 100, axis=0))
    assert model.complete([[1, np.nan, np.nan, np.nan]]).tolist()[0] in rows.tolist()


def test_completed_categories_go_together():
    # The commonest of the first is 0 and of the second 2, but no row has both.
    first, second = np.repeat([[0, 0, 1, 2], [0, 1, 2, 2]], [200, 200, 250, 250], axis=1)
    X = np.c_[np.eye(3)[first], np.eye(3)[second]]
    model = RBM(categorical=[range(3), range(3, 6)], random_state=0).fit(X)
    assert model.complete(np.full((1, 6), np.nan)).tolist()[0] in X.tolist()


@pytest.mark.parametrize(("method", "n_rows"), [("fit", 5000), ("partial_fit", 200_000)])
def test_a_rule_in_one_row_of_a_hundred_is_learned(rng, method, n_rows):
    X = rng.random((n_rows, 6)) < [0.01, 0.1, 0.03, 0.3, 0.5, 0.99]
    X[:, 1] |= X[:, 0]
    model = getattr(RBM(random_state=0), method)(X)
    assert model.complete([[1] + 5 * [np.nan]], probabilities=True)[0, 1] > 0.75


def test_a_stream_follows_bits_that_were_rare_and_become_common(rng):
    model = RBM(random_state=0).partial_fit(rng.random((50_000, 30)) < 0.01)
    model.partial_fit(rng.random((150_000, 30)) < 0.5)
    assert model.score(rng.random((500, 30)) < 0.5) == pytest.approx(-30 * np.log(2), abs=0.3)
