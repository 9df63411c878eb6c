"""Compiles a learning rule, which is a plain function, into the loop that trains a layer."""

import functools
import hashlib
import marshal
import random as python_random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from hebbkit._engine import random, user_code
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, kernel
from hebbkit._engine.online import fetch_ahead

LINEAR, RELU, TANH, LOGISTIC, WINNER = range(5)
ACTIVATIONS = {"linear": LINEAR, "relu": RELU, "tanh": TANH, "logistic": LOGISTIC, "winner": WINNER}

# A stream's mean is that of about so many of its latest rows.
_MEAN_MEMORY = 5000


class Layer(NamedTuple):
    """What training changes in place. A rule may use ``pre`` and ``post`` as scratch space."""

    weights: Array
    state: Array
    mean: Array
    pre: Array
    post: Array
    #: The outputs for the last row.
    output: Array
    #: Scratch for the lengths of the units' weights.
    lengths: Array


class Regime(NamedTuple):
    """How the steps are taken."""

    activation: int
    normalise: bool
    #: The rows behind ``mean``, which then follows the stream; 0 keeps it as it is.
    n_rows_seen: int
    #: The rate is held under ``0.5 / |pre| ** degree``; 0 sets no such limit.
    degree: float
    batch_size: int
    #: From these two, a rule's random numbers are drawn afresh at each step.
    seed: int
    first_step: int


@inline
def _dot(a: Array, b: Array) -> Any:
    total = a.dtype.type(0)
    for j in range(a.size):
        total += a[j] * b[j]
    return total


@inline
def _activate(post: Array, activation: int, lengths: Array) -> None:
    if activation == LINEAR:
        return
    winner = 0
    for unit in range(post.size):
        if activation == RELU:
            post[unit] = max(post[unit], 0)
        elif activation == TANH:
            post[unit] = np.tanh(post[unit])
        elif activation == LOGISTIC:
            post[unit] = 1 / (1 + np.exp(-post[unit]))
        else:
            # By angle, or the longest weight vector would win every row.
            post[unit] = post[unit] / lengths[unit] if lengths[unit] else 0
            winner = unit if post[unit] > post[winner] else winner
    if activation == WINNER:
        for unit in range(post.size):
            post[unit] = unit == winner


@kernel
def activate_rows(responses: Array, activation: int, lengths: Array) -> None:
    """Turn each row of summed inputs into activities, in place. ``lengths`` are the weights'."""
    for row in range(len(responses)):
        _activate(responses[row], activation, lengths)


@inline
def _present(
    X: Array, rows: Array, shares: Array, first: int, mean: Array, n_rows_seen: int, pre: Array
) -> None:
    for place in range(len(pre)):
        x = X[fetch_ahead(X, rows, first + place)]
        if n_rows_seen:
            share = shares[first + place] / min(n_rows_seen + first + place + 1, _MEAN_MEMORY)
            for j in range(x.size):
                mean[j] += share * (x[j] - mean[j])
        for j in range(x.size):
            pre[place, j] = x[j] - mean[j]


@kernel
def _multiply(pre: Array, weights: Array, post: Array) -> None:
    # A kernel of its own, because a lean one cannot call BLAS.
    np.dot(pre, weights.T, post)


@inline
def _respond(weights: Array, pre: Array, activation: int, lengths: Array, post: Array) -> None:
    if len(pre) > 1:
        _multiply(pre, weights, post)
    for unit in range(len(weights)):
        if len(pre) == 1:
            post[0, unit] = _dot(weights[unit], pre[0])
        if activation == WINNER:
            lengths[unit] = np.sqrt(_dot(weights[unit], weights[unit]))
    for place in range(len(pre)):
        _activate(post[place], activation, lengths)


@inline
def normalise_row(row: Array) -> None:
    """Scale a unit's weights to length 1, unless they are all zero."""
    length = np.sqrt(_dot(row, row))
    if length > 0:
        factor = row.dtype.type(1 / length)
        for j in range(row.size):
            row[j] *= factor


def _lift(change: Callable[..., Any]) -> Callable[..., None]:
    """Make a rule for a whole layer from a rule for one synapse."""

    def update(w: Array, pre: Array, post: Array, rate: Any, state: Array, *numbers: Any) -> None:
        for unit in range(len(w)):
            activity, row = post[unit], w[unit]
            for j in range(pre.size):
                row[j] += rate * change(row[j], pre[j], activity, *numbers)

    return update


@functools.lru_cache(maxsize=64)
def _compiled(rule: Any, is_layer_rule: bool, fingerprint: str) -> Any:
    return user_code.compile_afresh(rule, allocates=is_layer_rule)


def compiled_rule(rule: Any, is_layer_rule: bool) -> Any:
    """Compile a user's rule on the values that it reads now. Only a layer rule may make arrays."""
    return _compiled(rule, is_layer_rule, user_code.fingerprint(rule))


@kernel
def _seed_generators(seed: int) -> None:
    # In compiled code these are Numba's own generators of this thread, and not the user's.
    np.random.seed(seed)  # noqa: NPY002
    python_random.seed(seed)


@functools.lru_cache(maxsize=64)
def trainer(rule: Any, is_layer_rule: bool) -> Callable[..., None]:
    """Return the training kernel for a `compiled_rule`, or the cached one for a built-in rule."""
    digest = hashlib.blake2s(marshal.dumps(rule.__code__, 2), digest_size=4).hexdigest()
    is_built_in = not is_jitted(rule)
    change = inline(rule) if is_built_in else rule
    is_random = not is_built_in and user_code.draws_random_numbers(rule)
    lifted = change if is_layer_rule else inline(_lift(change))

    def train(
        X: Array,
        Y: Any,
        rows: Array,
        shares: Array,
        rates: Array,
        layer: Layer,
        regime: Regime,
        numbers: tuple[Any, ...],
        tally: Array,
    ) -> None:
        weights, lengths = layer.weights, layer.lengths
        for step in range(rates.size):
            first = step * regime.batch_size
            count = min(regime.batch_size, rows.size - first)
            pre, post = layer.pre[:count], layer.post[:count]
            if is_random:
                _seed_generators(
                    random.draw(regime.seed, regime.first_step + step) >> np.uint64(32)
                )
            _present(X, rows, shares, first, layer.mean, regime.n_rows_seen, pre)
            if Y is None:
                _respond(weights, pre, regime.activation, lengths, post)
            for place in range(count):
                if Y is not None:
                    for unit in range(len(weights)):
                        post[place, unit] = Y[rows[first + place], unit]
                if step == rates.size - 1:
                    for unit in range(len(weights)):
                        layer.output[unit] = post[place, unit]
                tally[0] += shares[first + place] * _dot(post[place], post[place])
                rate = rates[step]
                if regime.degree:
                    size = _dot(pre[place], pre[place])
                    rate = min(rate, 0.5 / (size if regime.degree == 2 else np.sqrt(size)))
                if shares[first + place]:
                    eta = weights.dtype.type(rate * shares[first + place])
                    lifted(weights, pre[place], post[place], eta, layer.state, *numbers)
                if regime.normalise:
                    for unit in range(len(weights)):
                        normalise_row(weights[unit])

    allocates = is_layer_rule and not is_built_in
    return kernel(train, f"{rule.__name__}_{digest}", cache=is_built_in, allocates=allocates)
