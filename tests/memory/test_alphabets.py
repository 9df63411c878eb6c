import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hebbkit import CAM, AutoAssociator, Hopfield, ModernHopfield
from hebbkit.memory import flip_bits

pytestmark = pytest.mark.parametrize("model", [Hopfield, AutoAssociator, ModernHopfield, CAM])
BITS = np.random.default_rng(0).random((3, 90)) < 0.5


@pytest.mark.parametrize(
    "X", [BITS, BITS.astype(np.uint8), BITS.astype(np.float32), 2 * BITS - 1, 2.0 * BITS - 1]
)
def test_the_answer_is_in_the_callers_alphabet(model, X):
    memory = model().fit(X)
    assert_array_equal(memory.recall(flip_bits(X, 0.1, 0)), X, strict=True)
    assert_array_equal(memory.recall(BITS[0]), BITS[0], strict=True)


def test_a_threshold_reads_numbers_and_answers_can_be_given_back(model):
    memory = model(threshold=127).fit(np.where(BITS, 200, 30))
    cues = np.where(BITS, 128.0, 127.0)
    cues[:, :9] = np.nan
    assert_array_equal(memory.recall(memory.recall(cues)), BITS, strict=True)


def test_masked_elements_are_unknown(model):
    cues = np.ma.array(
        np.where(np.arange(90) < 50, 7, BITS), mask=np.tile(np.arange(90) < 50, (3, 1))
    )
    assert_array_equal(model().fit(BITS).recall(cues), BITS)


@pytest.mark.parametrize(("stored", "stray"), [(BITS, -1), (BITS, 0.5), (2 * BITS - 1, 257)])
def test_a_value_outside_the_alphabet_is_located(model, stored, stray):
    cues = np.tile(stored, (2000, 1)).astype(float)
    cues[5000, 7] = cues[5999, 0] = stray
    with pytest.raises(ValueError, match=f"contains {stray} at row 5000, column 7"):
        model().fit(stored).recall(cues)


def test_a_first_pattern_of_ones_leaves_the_alphabet_open(model):
    for X in (BITS.astype(int), 2 * BITS - 1):
        assert_array_equal(model().partial_fit(np.ones((1, 90))).partial_fit(X).recall(X), X)
