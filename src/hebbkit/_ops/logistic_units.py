"""Functions of the fields of logistic units, which NumPy would take several passes for."""

from typing import Any

import numpy as np

from hebbkit._engine import simd, vector_math
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel

# A product of this many numbers up to 2 fits in a float64.
_MOST_FACTORS = 512


def sigmoid(fields: Array) -> Array:
    """Replace each value x of a C-ordered array with ``1 / (1 + exp(-x))``, and return it."""
    _sigmoid(fields.reshape(-1))
    return fields


def softplus_sums(fields: Array) -> Array:
    """Return the sum of ``ln(1 + exp(x))`` along each row."""
    sums = np.empty(len(fields))
    _softplus_sums(fields, sums)
    return sums


def flip_ratios(visible: Array, fields: Array, exp_weights: Array) -> Array:
    """Return the factor by which flipping each visible bit changes the sum over hidden states.

    It is the product over the hidden units of ``p(off) + p(on) * exp_weights[unit, its bit]``.
    """
    ratios = np.empty(visible.shape)
    _flip_ratios(visible, sigmoid(fields.copy()), sigmoid(-fields), exp_weights, ratios)
    return ratios


@inline
def _lane_product(values: Any, width: int) -> float:
    product = 1.0
    for lane in range(width):
        product *= simd.total(simd.select(simd.lane_numbers(values) == lane, values, 0))
    return product


@lean_kernel
def _softplus_sums(values: Array, out: Array) -> None:
    """Take one logarithm for many terms."""
    width, size = simd.lanes(values, 1), values.shape[1]
    for row in range(len(values)):
        out[row] = 0
        for first in range(0, size, _MOST_FACTORS):
            sums = simd.zeros(values, width)
            products = sums + 1
            for at in range(first, min(size, first + _MOST_FACTORS), width):
                x = simd.load_part(values, (row, at), width, size - at)
                sums += simd.maximum(x, 0)
                tail = vector_math.exp(0 - simd.absolute(x))
                products *= 1 + simd.select(simd.lane_numbers(x) < size - at, tail, 0)
            out[row] += simd.total(sums) + np.log(_lane_product(products, width))


@lean_kernel
def _sigmoid(values: Array) -> None:
    width = simd.lanes(values, 1)
    for at in range(0, values.size, width):
        field = simd.load_part(values, at, width, values.size - at)
        simd.store_part(values, at, vector_math.logistic(field), values.size - at)


@lean_kernel
def _flip_ratios(visible: Array, on: Array, off: Array, exp_weights: Array, out: Array) -> None:
    width, size = simd.lanes(on, 1), on.shape[1]
    for row in range(len(visible)):
        for i in range(visible.shape[1]):
            bit, products = int(visible[row, i] > 0), simd.zeros(on, width) + 1
            for at in range(0, size, width):
                exp_weight = simd.load_part(exp_weights, (i, bit, at), width, size - at)
                chance = simd.load_part(on, (row, at), width, size - at)
                factor = simd.fma(
                    chance, exp_weight, simd.load_part(off, (row, at), width, size - at)
                )
                products *= simd.select(simd.lane_numbers(factor) < size - at, factor, 1)
            out[row, i] = _lane_product(products, width)
