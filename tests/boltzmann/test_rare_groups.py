"""A restricted machine on rows of which a few differ from the rest in many columns at once."""

import numpy as np
import pytest

from hebbkit import RBM

GROUPS = [range(first, first + 4) for first in range(0, 48, 4)]


def block(rng, n_rows, share):
    chances = np.tile(np.repeat([0.4, 0.002], [10, 40]), (n_rows, 1))
    chances[rng.random(n_rows) < share, 10:] = 0.9
    return rng.random(chances.shape) < chances


def share_of(rows):
    return (rows[:, 10:].mean(axis=1) > 0.4).mean()


def survey(rng, n_rows):
    """Twelve questions with three answers. One row in fifty refuses them all."""
    answers = np.where(rng.random((n_rows, 1)) < 0.02, 3, rng.integers(3, size=(n_rows, 12)))
    return np.eye(4)[answers].reshape(n_rows, -1)


@pytest.mark.parametrize("seed", range(3))
def test_samples_hold_the_rare_group(rng, seed):
    model = RBM(random_state=seed).fit(block(rng, 5000, 0.02))
    assert 0.005 < share_of(model.sample(1500, n_steps=300)) < 0.06


def test_a_rare_cue_is_completed_from_its_group(rng):
    model, cues = RBM(random_state=0).fit(block(rng, 5000, 0.01)), np.full((2, 50), np.nan)
    cues[:, :10], cues[:, 10:12] = 1, [[1, 1], [0, 0]]
    chances = model.complete(cues, probabilities=True)[:, 12:].mean(axis=1)
    assert chances == pytest.approx([0.9, 0.002], abs=0.15)


def test_one_refusal_tells_of_the_others(rng):
    model = RBM(categorical=GROUPS, random_state=0).fit(survey(rng, 5000))
    assert model.complete(np.eye(48)[[3, 0]])[:, 3::4].sum(axis=1).tolist() == [12, 0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("method", "n_rows", "size"), [("partial_fit", 80_000, 32), ("fit", 5000, 1)]
)
def test_the_mass_does_not_collapse_onto_the_rare_group(rng, seed, method, n_rows, size):
    model = getattr(RBM(14, batch_size=size, random_state=seed), method)(block(rng, n_rows, 0.03))
    # The true distribution scores -7.8, and independent columns -11.8.
    assert model.score(block(rng, 3000, 0.03)) > -8.7
