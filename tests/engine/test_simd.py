import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hebbkit._engine import simd, vector_math


@numba.njit
def clip_and_sum(values, out):
    width = simd.lanes(values, 2)
    total = simd.zeros(values, width)
    for j in range(0, values.size, width):
        vector = simd.load_part(values, j, width, values.size - j)
        vector = simd.select(vector < 0, 0, simd.minimum(2 * vector + 1, 4))
        simd.store_part(out, j, vector, values.size - j)
        total = simd.fma(simd.load_part(out, j, width, values.size - j), 3, total)
    return simd.total(total)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_agree_with_numpy_and_stay_inside_the_array(rng, dtype):
    for size in (1, 31, 32, 33, 100):
        values, out = rng.normal(size=size).astype(dtype), np.full(size + 40, -1, dtype)
        total = clip_and_sum(values, out)
        expected = np.where(values < 0, 0, np.minimum(2 * values + 1, 4))
        assert_allclose(out[:size], expected, rtol=1e-6)
        assert_array_equal(out[size:], -1)
        assert total == pytest.approx(3 * expected.sum(), rel=1e-5)


def test_bounds_checks_cover_the_last_lane():
    @numba.njit(boundscheck=True)
    def read(values, start):
        return simd.greatest(simd.load(values, start, 8))

    assert read(np.arange(10.0), 2) == 9
    with pytest.raises(IndexError):
        read(np.arange(10.0), 3)


@numba.njit
def exponentials(values, out):
    for j in range(0, values.size, 8):
        simd.store(out, j, vector_math.exp(simd.load(values, j, 8)))


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 86), (np.float64, 700)])
def test_exp_is_accurate_and_always_finite(dtype, limit):
    values = np.append(np.linspace(-limit, limit, 8005), [np.nan, np.inf, -np.inf]).astype(dtype)
    exponentials(values, out := np.empty_like(values))
    assert_allclose(out[:-2], np.exp(values[:-2]), rtol=4 * np.finfo(dtype).eps)
    assert 0 < out[-1] < 1e-37 < 1e37 < out[-2] < np.inf
