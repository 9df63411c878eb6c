import numpy as np
import pandas as pd
import pytest

from hebbkit import _scoring
from hebbkit._labels import classes_of, is_quantity


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        (["café", "b"], ["cafe\u0301 ", "b"]),
        ([True, False], ["TRUE", "false"]),
        ([True, False], [1, 0]),
        (["007", "8"], [7.0, 8.0]),
    ],
)
def test_labels_match_as_in_a_table_model(true, predicted):
    (first, second), names = classes_of(true, predicted)
    assert (first.tolist(), len(names)) == (second.tolist(), 2)
    assert _scoring.score("accuracy", true, predicted) == 1


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, 9], False),
        ([1.0, 2.0, 3.0, np.nan] * 3, False),
        ([*range(30)] * 3, False),
        ([*"abcdefg"], False),
        ([1, 2, 3], True),
        ([*range(31)] * 9, True),
        ([0.5, 1.5] * 9, True),
    ],
)
def test_class_or_quantity(values, expected):
    assert is_quantity(pd.Series(values)) == expected


def test_several_labels_must_all_be_right():
    true = [[0, 0], [0, 1], [1, 1], [1, 1]]
    assert _scoring.score("accuracy", true, [[0, 1]] * 4) == 0.25
    assert _scoring.baseline(_scoring.CLASSIFICATION, true, 2).tolist() == [[1, 1]] * 2


def test_a_class_that_the_model_never_met_ranks_by_chance():
    beliefs = pd.DataFrame({"b": [0.1, 0.9, 0.5], "a": [0.9, 0.1, 0.5]})
    assert _scoring.score("AUC", [*"abc"], [*"aba"], beliefs) == pytest.approx(2.5 / 3)
