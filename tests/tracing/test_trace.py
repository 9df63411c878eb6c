import re
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from hebbkit import ART1, SOM, HebbClassifier, KNNClassifier, trace

AND = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1]


def test_the_hebb_net_on_and():
    recorded = trace(HebbClassifier(), *AND)
    steps = np.column_stack([recorded["weights"][:, 0], recorded["bias"]])
    assert_array_equal(steps, [[1, 1, 1], [0, 2, 0], [1, 1, -1], [2, 2, -2]])
    assert_array_equal(recorded["change"][:, 0], [[1, 1], [-1, 1], [1, -1], [1, 1]])
    assert_array_equal(recorded.to_frame()[["w1", "w2", "b"]], steps)
    lines = str(recorded).splitlines()
    assert lines[0].split()[-6:] == ["Δw1", "Δw2", "Δb", "w1", "w2", "b"]
    assert lines[-1].split()[-3:] == ["2", "2", "-2"]
    assert "<td>-2</td>" in recorded._repr_html_()


def test_units_that_do_not_exist_yet_are_nan():
    recorded = trace(
        ART1(0.7, n_epochs=1), [[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]]
    )
    assert_array_equal(np.isfinite(recorded["weights"][:, :, 0]).sum(axis=1), [1, 2, 2, 3])
    assert_array_equal(recorded["winner"], [0, 1, 0, 2])
    with pytest.raises(KeyError, match="resets"):
        recorded["error"]


def test_every_picks_from_the_same_steps(rng):
    X, som = rng.random((50, 40)), SOM((3, 3), algorithm="online", n_epochs=2, random_state=0)
    full, sparse = trace(som, X), trace(som, X, every=30)
    assert_array_equal(sparse["step"], [30, 60, 90, 100])
    assert_array_equal(sparse["weights"], full["weights"][sparse["step"] - 1])
    assert_array_equal(full["input"], X[full["row"]])
    assert not hasattr(som, "weights_")
    assert len(str(full).splitlines()) < 70


@pytest.mark.parametrize("model", [SOM((9, 9), algorithm="online", n_epochs=1), KNNClassifier()])
def test_a_trace_too_large_is_refused_with_a_step_that_fits(rng, monkeypatch, model):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=4e7))
    X, y = rng.random((2000, 10)), rng.integers(2, size=2000)
    with pytest.raises(ValueError, match="does not fit in memory") as refusal:
        trace(model, X, y)
    every = int(re.search(r"Use every=(\d+)", str(refusal.value))[1])
    assert 20 < len(trace(model, X, y, every)) < 2000
