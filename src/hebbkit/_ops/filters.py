"""The loops of the adaptive filters.

Rows are windows on one flat array, a fixed stride apart. So the rows of a matrix and the
overlapping rows of a delay line run through the same instructions, and give the same bits.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.jit import inline, lean_kernel

LMS, NLMS, RLS, AUTO_LMS, TABLE_RLS = range(5)

# A row with less energy cannot be divided by, and counts as silence.
_SILENCE = 1e-290
# The rows over which the mean energy is taken.
_ENERGY_MEMORY = 10_000
# Fractions of the mean energy: NLMS' automatic epsilon, and RLS' least pivot at first and later.
_NLMS_EPSILON, _FIRST_PIVOT, _LEAST_PIVOT = 0.1, 3e-3, 1e-10
# RLS' least pivot as a fraction of its input's square, when the error is as large as the signal.
_CAUTION = 1e-2
# In a table each column has its own scale: the least pivot is tiny beside the mean energy.
_TABLE_PIVOT = 1e-26
# An onset has this many times the mean energy. An output is wild, or has diverged, at this many
# times the largest desired value so far.
_ONSET, _WILD, _DIVERGED = 16.0, 4.0, 100.0
# Rows become float64 in pieces of this many values, which stay in the cache.
_PIECE_VALUES = 1 << 17
_NO_FACTORS = np.empty((0, 0))

#: The running mean of the rows' energy, the rows that were not silent, and the largest ``abs(d)``.
Levels = tuple[float, int, float]


class FilterSettings(NamedTuple):
    """A rule, as one of the codes above, with its constants."""

    rule: int
    #: Below 0 for the automatic one.
    epsilon: float
    forgetting: float
    #: Whether the weights start again when a faint lead-in ends.
    may_restart: bool


def delayed_rows(signal: Array, n_taps: int, past: Array | None) -> tuple[Array, Array]:
    """Return a view with the row of taps at each sample, and the delay line after the last."""
    n_samples, n_channels = signal.shape
    require_memory(8 * (n_samples + n_taps) * n_channels, f"A delay line of {n_taps:,} taps")
    newest_first = np.zeros((n_samples + n_taps - 1, n_channels))
    newest_first[:n_samples] = signal[::-1]
    if past is not None:
        newest_first[n_samples:] = past[::-1]
    windows = sliding_window_view(newest_first.reshape(-1), n_taps * n_channels)
    return windows[::-n_channels], newest_first[: n_taps - 1][::-1].copy()


def predict(weights: Array, rows: Array) -> Array:
    """Return ``rows @ weights``, in float64."""
    outputs = np.empty(len(rows))
    _write_outputs(*_flatten(rows), read_only(weights), outputs)
    return outputs


def adapt(
    weights: Array,
    factors: Array | None,
    levels: Levels,
    settings: FilterSettings,
    rows: Array,
    desired: Array,
    rates: Array,
    outputs: Array,
) -> Levels | None:
    """Write each row's output and learn from it, in place. Return None if LMS diverged."""
    size = len(rows) if rows.dtype == np.float64 else _PIECE_VALUES // len(weights) + 1
    rates, scratch = read_only(rates, np.float64), np.empty((2, len(weights)))
    factors = _NO_FACTORS if factors is None else factors
    for first in range(0, len(rows), size):
        at = slice(first, first + size)
        piece = *_flatten(rows[at]), desired[at], rates[at]
        result = _adapt(*piece, settings, levels, weights, factors, outputs[at], scratch)
        if result[0]:
            return None
        levels = result[1:]
    return levels


def _flatten(rows: Array) -> tuple[Array, int, int]:
    """Return the samples under ``rows``, where the first row starts in them, and the stride.

    ``rows`` is C-ordered, or a view of overlapping windows that run backwards through memory.
    """
    rows = rows.astype(np.float64, copy=False)
    if rows.flags.c_contiguous:
        return read_only(rows.reshape(-1)), 0, rows.shape[1]
    stride = rows.strides[0] // rows.itemsize
    first = -stride * (len(rows) - 1)
    return read_only(as_strided(rows[-1], (first + rows.shape[1],))), first, stride


@inline
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@inline
def _add_scaled(target: Array, scale: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] += scale * source[j]


@lean_kernel
def _fit_row(
    factors: Array, weights: Array, rest: Array, error: float, weight: float, gain: Array
) -> None:
    """Add a weighted row, held in ``rest``, to R = U'DU, and move to the new least squares.

    ``factors`` has D on its diagonal and U above. Rotations without square roots (Gentleman, 1973)
    keep R positive definite under rounding, which the usual update of its inverse does not.
    """
    for i in range(len(rest)):
        lead, old = rest[i], factors[i, i]
        factors[i, i] = old + weight * lead * lead
        fraction = weight / factors[i, i] if factors[i, i] else 0.0
        gain[i] = fraction * lead
        if lead and fraction:
            weight = fraction * old
            upper, tail, pull = factors[i, i + 1 :], rest[i + 1 :], gain[i]
            for j in range(len(tail)):
                tail[j] -= lead * upper[j]
                upper[j] += pull * tail[j]
    for i in range(len(rest) - 2, -1, -1):
        gain[i] -= _dot(factors[i, i + 1 :], gain[i + 1 :])
    _add_scaled(weights, error, gain)


@inline
def _step_rls(
    factors: Array,
    weights: Array,
    row: Array,
    desired: float,
    limits: tuple[float, float, float],
    scratch: Array,
) -> None:
    """Forget a little, and fit one more row.

    A weight whose pivot is below ``least`` first gets a ridge penalty, so that nothing winds up in
    directions without input. ``caution`` softens the first steps when input returns to them.
    """
    forgetting, least, caution = limits
    rest, gain = scratch[0], scratch[1]
    for i in range(len(row)):
        factors[i, i] *= forgetting
    for i in range(len(row) - 1, -1, -1):
        floor = max(least, caution * row[i] ** 2)
        if factors[i, i] < floor:
            rest[:] = 0.0
            rest[i] = 1.0
            # Twice the floor lasts for many steps.
            _fit_row(factors, weights, rest, -weights[i], 2 * floor, gain)
    for i in range(len(row)):
        rest[i] = row[i]
    _fit_row(factors, weights, rest, desired - _dot(weights, row), 1.0, gain)


@lean_kernel
def _write_outputs(samples: Array, first: int, stride: int, weights: Array, outputs: Array) -> None:
    """Set each row's output, without learning."""
    for step in range(len(outputs)):
        at = first + step * stride
        outputs[step] = _dot(weights, samples[at : at + len(weights)])


@lean_kernel
def _adapt(
    samples: Array,
    first: int,
    stride: int,
    desired: Array,
    rates: Array,
    settings: FilterSettings,
    levels: Levels,
    weights: Array,
    factors: Array,
    outputs: Array,
    scratch: Array,
) -> tuple[bool, float, int, float]:
    """Set each row's output and learn from it. Return whether LMS diverged, and the new levels.

    ``scratch`` has two rows of taps.
    """
    rule, epsilon, forgetting, may_restart = settings
    mean_energy, n_active, peak = levels
    width = len(weights)
    for step in range(len(outputs)):
        at = first + step * stride
        row, rate = samples[at : at + width], rates[step]
        output, energy = 0.0, 0.0
        for j in range(width):
            output += weights[j] * row[j]
            energy += row[j] * row[j]
        peak = max(peak, abs(desired[step]))
        if may_restart and energy > _ONSET * mean_energy and abs(output) > _WILD * peak:
            # The weights fitted noise to a lead-in that only now turns out to have been silence.
            weights[:] = 0.0
            factors[:] = 0.0
            output, n_active, mean_energy = 0.0, 0, 0.0
        outputs[step] = output
        if energy < _SILENCE:
            continue
        n_active += 1
        mean_energy += (energy - mean_energy) / min(n_active, _ENERGY_MEMORY)
        error = desired[step] - output
        if rule in (RLS, TABLE_RLS):
            is_starting = epsilon < 0 and n_active <= 2 * width
            least = (_FIRST_PIVOT if is_starting else _LEAST_PIVOT) * mean_energy / width
            caution = _CAUTION * min((error / peak) ** 2, 1.0) if epsilon < 0 and peak else 0.0
            if rule == TABLE_RLS:
                least, caution = _TABLE_PIVOT * mean_energy, max(caution, _LEAST_PIVOT)
            _step_rls(factors, weights, row, desired[step], (forgetting, least, caution), scratch)
            continue
        if rule == NLMS:
            rate /= energy + (_NLMS_EPSILON * mean_energy if epsilon < 0 else epsilon)
        elif rule == AUTO_LMS:
            rate /= max(mean_energy, rate * energy)
        elif rate * energy > 2 and not abs(output) <= _DIVERGED * peak:
            return True, mean_energy, n_active, peak
        _add_scaled(weights, rate * error, row)
    return False, mean_energy, n_active, peak
