"""A network's flat parameters as layers, and its passes over whole blocks of rows."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._data.checks import as_floats, check_matrix
from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit.error_correction import _network
from hebbkit.error_correction._network import CHUNK, Lesson, Network


def count_parameters(sizes: list[int]) -> int:
    """Return the number of weights and biases in layers of these sizes."""
    return sum((n_in + 1) * n_out for n_in, n_out in itertools.pairwise(sizes))


def split(parameters: Array, sizes: Array) -> list[tuple[Array, Array]]:
    """Return views of each layer's weights, of shape (units, inputs), and its biases."""
    parts = np.split(parameters, np.cumsum((sizes[:-1] + 1) * sizes[1:])[:-1])
    tables = [part.reshape(-1, n_out) for part, n_out in zip(parts, sizes[1:], strict=True)]
    return [(table[:-1].T, table[-1]) for table in tables]


def draw_start(layers: list[tuple[Array, Array]], activation: str, seed: int, attempt: int) -> None:
    """Fill layers at random, so that fields keep about the inputs' size from layer to layer."""
    generator = random.generator(seed, 1, attempt) if attempt else random.generator(seed, 1)
    for weights, bias in layers[:-1]:
        gain = {"relu": 1.0, "tanh": 1.0, "logistic": 4.0}[activation]
        weights[:] = generator.normal(0, gain / np.sqrt(weights.shape[1]), weights.shape)
        bias[:] = generator.normal(0, 0.5, bias.shape)
    last = layers[-1][0]
    last[:] = generator.normal(0, 0.1 / np.sqrt(last.shape[1]), last.shape)


def copy_start(layers: list[tuple[Array, Array]], init: Any) -> None:
    """Fill layers from a user's (weights, bias) pairs."""
    shapes = [(weights.shape, bias.shape) for weights, bias in layers]
    try:
        found = [(np.shape(weights), np.shape(bias)) for weights, bias in init]
    except (TypeError, ValueError):
        found = None
    if found != shapes:
        raise ValueError(f"init needs a (weights, bias) pair for each layer, of shapes {shapes}.")
    for (weights, bias), (given_weights, given_bias) in zip(layers, init, strict=True):
        weights[:] = as_floats(check_matrix(given_weights, "init"), "init")
        bias[:] = as_floats(check_matrix([given_bias], "init"), "init")[0]


def _chunks(n_rows: int) -> list[Array]:
    return [np.arange(start, min(start + CHUNK, n_rows)) for start in range(0, n_rows, CHUNK)]


def outputs(network: Network, X: Array) -> Array:
    """Return the output layer's values for each row."""
    result = np.empty((len(X), network.sizes[-1]), network.parameters.dtype)
    work = _network.workspace(network, len(X))
    _network.respond(network, X, np.arange(len(X)), work, (0.0, 0), result.reshape(-1))
    return result


def loss_and_gradient(
    network: Network, teach: Callable[[Rows], Lesson], step: int | None, block: Rows
) -> tuple[float, Array]:
    """Return a block's summed loss and gradient; with no ``step``, the loss without dropout."""
    lesson, work = teach(block), _network.workspace(network, block.n_rows)
    loss, gradient, dropout = 0.0, np.zeros_like(network.parameters), (0.0, 0)
    if step is not None and lesson.dropout:
        dropout = lesson.dropout, int(random.generator(lesson.seed, 2, step).integers(1 << 62))
    for rows in _chunks(block.n_rows):
        _network.forward(network, lesson.X, rows, work, dropout)
        loss += _network.compare(network, lesson, rows, work)
        if step is not None:
            _network.backward(network, len(rows), work, gradient)
    return loss, gradient
