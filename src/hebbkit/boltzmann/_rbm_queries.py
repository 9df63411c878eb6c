"""Puts the caller's rows to a restricted machine, and answers in their units and alphabet."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._data.checks import float_dtype
from hebbkit._data.domain import Domain
from hebbkit._engine.arrays import Array
from hebbkit._ops import Ops
from hebbkit._schema.sparse import dense
from hebbkit.boltzmann import _rbm_groups
from hebbkit.boltzmann._rbm_input import bernoulli_alphabet, cut, read_finite
from hebbkit.boltzmann._rbm_state import RBMState

_CLIMBING_WORK = 100


def read_queries(
    state: RBMState, domain: Domain, X: ArrayLike, *, is_cue: bool = False
) -> tuple[Array, str]:
    """Return checked rows, and the alphabet in which to read and answer them."""
    values = cut(read_finite(domain, X, allow_nan=is_cue), state.threshold, state.layer)
    if values.dtype == bool and not state.is_gaussian:
        return values, "binary"
    alphabet = alphabets.for_cues(domain.alphabet, values)
    if is_cue and alphabet == "bipolar":
        alphabets.to_spins(values, alphabet)
    # Scaled test data may overshoot [0, 1], so a model of probabilities takes any number.
    elif alphabet != "real":
        bernoulli_alphabet(values, alphabet)
    return values, alphabet


def map_units(
    function: Callable[[Any, Any], Any],
    state: RBMState,
    X: Array,
    alphabet: str,
    ops: Ops,
    dtype: Any = np.float64,
) -> Array:
    """Apply a function of a `Distribution`, or its like on a device, and of the visible units."""
    layer, work = state.layer, state.weights.size + 64 * sum(state.weights.shape)

    def answer(rows: Array) -> Array:
        units = state.to_units(dense(rows), alphabet)
        return function(state.distribution, units).astype(dtype, copy=False)

    if ops.device is None:
        return ops.map_rows(answer, X, work)
    from hebbkit._ops.torch import gibbs

    rbm, coding = state.parameters(), state.coding(alphabet)
    answers = gibbs.map_units(function, rbm, state.strides, X, coding, dtype, ops.device)
    # Only the processor settles unknown categories.
    if layer.has_groups and (has_gap := (_rbm_groups.counts_on(X, layer) == 0).any(axis=1)).any():
        answers[has_gap] = ops.map_rows(answer, X[has_gap], work)
    return answers


def pseudo_log_likelihood(state: RBMState, X: Array, alphabet: str, ops: Ops) -> Array:
    """Return that of each row, or its counterpart for Gaussian units."""
    return map_units(lambda p, v: p.pseudo_log_likelihood(v), state, X, alphabet, ops)


def fill_in(
    state: RBMState, X: Array, alphabet: str, n_steps: int, seed: int, ops: Ops, *, as_means: bool
) -> Array:
    """Return the cues with the mean of each unknown number, and the likeliest bit or category.

    ``as_means`` gives each bit and category, known or not, as its probability of being on.
    """
    layer, is_gap = state.layer, np.isnan(X) | ((X == 0) & (alphabet == "bipolar"))
    is_open = is_gap.any(axis=1)
    if layer.has_groups:
        is_open |= (_rbm_groups.counts_on(X, layer) == 0).any(axis=1)
    rows = np.flatnonzero(is_open)
    cues = np.where(is_gap[rows], np.nan, state.to_units(X[rows], alphabet))
    is_unknown = np.isnan(_rbm_groups.open_cues(cues, layer))
    units = np.where(
        is_unknown, state.distribution.conditional_means(cues, n_steps, seed, ops), cues
    )
    if as_means:
        completed = (X > 0 if alphabet == "bipolar" else X).astype(float_dtype(X.dtype))
        guesses = state.from_units(units, "real")
    else:
        completed = X.astype(np.int8) if X.dtype.kind == "u" and alphabet == "bipolar" else X.copy()
        guesses = state.from_units(_probable(state, units, is_unknown, alphabet, ops), alphabet)
    completed[rows] = np.where(is_unknown | is_gap[rows], guesses, completed[rows])
    return completed


def _probable(state: RBMState, means: Array, is_unknown: Array, alphabet: str, ops: Ops) -> Array:
    """Round the unknown bits and categories, and then mend those that do not go together."""
    layer, has_bits = state.layer, alphabet != "real"
    units = layer.likeliest(means, rounds_bits=has_bits)
    # A number's mean may lie between modes, where it would mislead the rest of its row.
    lacks_numbers = is_unknown[:, layer.plain].any(axis=1) & (not has_bits)
    rows = np.flatnonzero((is_unknown.sum(axis=1) > 1) & ~lacks_numbers)
    if rows.size:
        parts = ops.map_slices(
            lambda at: state.distribution.climb(units[rows[at]], is_unknown[rows[at]]),
            len(rows),
            _CLIMBING_WORK * state.weights.size,
        )
        units[rows] = np.concatenate(parts)
    return units
