"""Functions of float vectors for which processors have no instruction."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from hebbkit._engine import simd
from hebbkit._engine.jit import inline


def exp(x: Any) -> Any:
    """Each lane's exponential, to a few units in the last place.

    Arguments are clipped so that no result is infinite or subnormal. NaN stays NaN.
    """
    raise NotImplementedError("Vectors exist only inside kernels.")


@overload(exp, jit_options={"forceinline": True, "no_cpython_wrapper": True})
def _exp_of(x):  # type: ignore[no-untyped-def]
    is_single = x.dtype.bitwidth == 32
    real, whole = (np.float32, np.int32) if is_single else (np.float64, np.int64)
    limit, bias, fraction_bits, degree = (87.0, 127, 23, 7) if is_single else (708.0, 1023, 52, 13)
    taylor = tuple(1 / math.factorial(power) for power in range(degree, -1, -1))
    # ln 2 in two parts, the first so short that its multiples are exact.
    high, low, log2_e = 0.693359375, -2.1219444005469058e-4, 1 / math.log(2)

    def implementation(x):  # type: ignore[no-untyped-def]
        x = simd.minimum(limit, simd.maximum(-limit, x))
        power = simd.rint(x * log2_e)
        rest = simd.fma(power, -low, simd.fma(power, -high, x))
        series = simd.splat(taylor[0], x)
        for term in range(1, degree + 1):
            series = simd.fma(series, rest, simd.splat(taylor[term], x))
        exponent = simd.convert(simd.convert(simd.maximum(power, -bias), np.int32), whole) + bias
        return series * simd.reinterpret(exponent << fraction_bits, real)

    return implementation


@inline
def logistic(x: Any) -> Any:
    """Each lane's ``1 / (1 + exp(-x))``."""
    return 1 / (1 + exp(0 - x))


@inline
def tanh(x: Any) -> Any:
    """Each lane's hyperbolic tangent, to the absolute precision of its dtype."""
    return 1 - 2 / (1 + exp(x + x))
