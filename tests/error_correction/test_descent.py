import math

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from hebbkit import gradient_descent, schedules


def test_the_path_follows_the_formula():
    result = gradient_descent(
        lambda x: x * x, 1, lambda x: 2 * x, learning_rate=0.25, momentum=0.5, n_steps=3
    )
    assert result.path.tolist() == [1, 0.5, 0, -0.25]
    assert result.values.tolist() == [1, 0.25, 0, 0.0625]
    assert (result.status, result.x, result.n_steps) == ("out_of_steps", -0.25, 3)


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize(("size", "height"), [(1, 1), (1e-30, 1e-60), (1e20, 1e-9), (1e-9, 1e90)])
@pytest.mark.parametrize(
    ("share", "status"),
    [
        (1e-30, "out_of_steps"),
        (1e-4, "out_of_steps"),
        (0.5, "converged"),
        (0.9, "converged"),
        (0.9999, "out_of_steps"),
        (1, "oscillated"),
        (1.0001, "diverged"),
        (50, "diverged"),
    ],
)
def test_verdicts_around_the_stability_bound(share, status, size, height, is_exact):
    result = gradient_descent(
        lambda x: height * (x / size - 3) ** 2,
        0,
        (lambda x: 2 * height * (x / size - 3) / size) if is_exact else None,
        learning_rate=share * size**2 / height,
        n_steps=200,
    )
    assert result.status == status
    assert np.isfinite([result.path, result.values]).all()


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
@pytest.mark.parametrize(
    ("share", "status"), [(0.9, "converged"), (1, "oscillated"), (1.0001, "diverged")]
)
def test_the_stiffest_direction_and_momentum_set_the_bound(momentum, share, status):
    matrix, rate = np.array([[3, 1], [1, 3]]), share * (1 + momentum) / 2
    result = gradient_descent(
        lambda x: x @ matrix @ x / 2, [1, 0.3], learning_rate=rate, momentum=momentum
    )
    assert result.status == status


@pytest.mark.parametrize("momentum", [0, 0.5])
@pytest.mark.parametrize(
    ("f", "x0", "best", "within"),
    [
        (lambda x: (x - 3) ** 2 + 1e9, 0, 3, 1e-2),
        (lambda x: (x - 1e12) ** 2, 0, 1e12, 1e5),
        (lambda x: math.cosh(x * 1e9 - 2), 0, 2e-9, 1e-15),
        (lambda x: math.cosh(x - 1e6), 1e6 + 30, 1e6, 1e-5),
        (lambda x: x - np.log(x), 50, 1, 1e-5),
        (lambda x: x**4, 1000, 0, 1e-3),
        (lambda x: abs(x - 1), 5, 1, 1e-6),
        (lambda x: x * x, 0, 0, 0),
        (lambda x: (x[0] - 1) ** 2 + 1e-6 * (x[1] - 2) ** 2, [0, 0], [1, 2], 1e-4),
        (lambda x: ((x - np.eye(2)) ** 2).sum(), np.ones((2, 2)), np.eye(2), 1e-6),
        (rosen, [-1.2, 1], [1, 1], 1e-4),
    ],
)
def test_the_automatic_rate_finds_the_minimum(f, x0, best, within, momentum):
    result = gradient_descent(f, x0, momentum=momentum)
    assert result.converged
    np.testing.assert_allclose(result.x, best, rtol=0, atol=within)
    assert (np.diff(result.values) < 0).all()


def test_differences_follow_the_true_gradient():
    paths = [
        gradient_descent(rosen, [-1.2, 1], gradient, learning_rate=1e-3, n_steps=50).path
        for gradient in (None, rosen_der)
    ]
    np.testing.assert_allclose(*paths, atol=1e-7)


@pytest.mark.parametrize("f", [lambda x: x, lambda x: -x * x, lambda x: -math.exp(x)])
def test_a_function_without_a_floor_diverges(f):
    assert gradient_descent(f, 1).diverged


@pytest.mark.parametrize("rate", [1.1, 1.3, 1.6, 1.9])
def test_cycles_and_chaos_oscillate(rate):
    assert gradient_descent(lambda x: x**4 / 4 - x * x / 2, 0.5, learning_rate=rate).oscillated


def test_schedules_and_functions_give_the_rates():
    for rate in (schedules.linear(3, 1), lambda step: 3 - step):
        result = gradient_descent(lambda x: x, 0, lambda x: 1, learning_rate=rate, n_steps=3)
        assert result.path.tolist() == [0, -3, -5, -6]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x0": np.nan}, "x0"),
        ({"f": lambda x: np.log(-x)}, "at x0"),
        ({"f": lambda x: [x, x]}, "f must return 1"),
        ({"gradient": lambda x: -2 * x}, "not its gradient"),
        ({"learning_rate": lambda step: -1}, "learning_rate at step 0"),
        ({"momentum": 1}, "momentum"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        gradient_descent(**{"f": lambda x: x * x, "x0": 1.0, **options})
