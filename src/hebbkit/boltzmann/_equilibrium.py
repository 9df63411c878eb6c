"""What a Boltzmann machine believes at equilibrium: exactly if few units are free, or by chains."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.replicas import GLAUBER, LANES, Network, Replicas
from hebbkit._engine.threads import block_rows, map_blocks, map_rows
from hebbkit.boltzmann._chains import anneal, count_sweeps, resample
from hebbkit.boltzmann._enumeration import Enumeration, harmony, row_products, states_of
from hebbkit.boltzmann.likelihood import LogPartition

# The most free units that are enumerated: once for the whole machine, and for each clamped row.
_MOST_IN_MACHINE, _MOST_IN_ROW = 22, 18
_PARTITION_RUNS, _PARTITION_SWEEPS = 16, 2000
_ROW_SWEEPS, _ROW_READINGS = 500, 256
# Beyond this many unknown units, readings seldom repeat, so counting them finds no favourite.
_MOST_COUNTED = 10
_DIGITS = -(3 ** np.arange(39, dtype=np.int64)[::-1])
_QUENCH = np.geomspace(1, 0.05, 100)


def distinct_rows(spins: Array) -> tuple[Array, Array]:
    """Return the different rows of an int8 matrix, and each row's place among them."""
    if len(spins) == 1:
        return spins, np.zeros(1, np.intp)
    if spins.shape[1] <= len(_DIGITS):
        # Numbers sort many times faster than strings of bytes.
        keys = np.einsum("ij,j->i", spins, _DIGITS[: spins.shape[1]])
    else:
        keys = np.ascontiguousarray(spins).view(f"V{spins.shape[1]}").ravel()
    distinct, places = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[places] = np.arange(len(spins))
    return spins.take(examples, axis=0), places


class Equilibrium:
    """A machine's distribution, from weights and biases in units of the temperature.

    Rows are int8 spins of the visible units, with 0 for unknown. A row's draws are keyed by its
    content, so its answer does not depend on the other rows.
    """

    def __init__(self, weights: Array, bias: Array, seed: int, may_enumerate: bool) -> None:
        self.weights, self.bias, self._seed = weights, bias, seed
        self._may_enumerate = may_enumerate
        self._is_small = may_enumerate and len(bias) <= _MOST_IN_MACHINE
        self._log_partition: LogPartition | None = None

    @functools.cached_property
    def _network(self) -> Network:
        return Network.of(self.weights, self.bias)

    def _enumerate(self) -> Enumeration:
        with serial_blas:
            return Enumeration.of(self.weights, self.bias[None])

    def log_partition(self, n_jobs: int | None) -> LogPartition:
        """Return ln Z, which is computed once."""

        def run(runs: slice) -> Array:
            return anneal(self._network, self._seed, runs.start, _PARTITION_SWEEPS)[1]

        if self._log_partition is None:
            if self._is_small:
                self._log_partition = LogPartition(float(self._enumerate().log_sums[0]), 0.0)
            else:
                log_weights = np.concatenate(map_blocks(run, _PARTITION_RUNS, 1, n_jobs))
                self._log_partition = LogPartition.from_importance_weights(log_weights)
        return self._log_partition

    def sample(self, count: int, seed: int, n_jobs: int | None) -> Array:
        """Return independent states of all units. Each is the pick of its own set of chains."""
        if self._is_small:
            chances = self._enumerate().chances.ravel()
            numbers = random.generator(seed).choice(chances.size, count, p=chances)
            return states_of(numbers, len(self.bias))
        n_sweeps = count_sweeps(self._network, seed)

        def draw(streams: Array) -> Array:
            runs = ((anneal(self._network, seed, at, n_sweeps), at) for at in streams.tolist())
            return np.vstack([resample(*run, 1, seed, at) for run, at in runs])

        return map_rows(draw, np.arange(count), 16, n_jobs)

    def log_sums(self, spins: Array, n_jobs: int | None) -> Array:
        """Return ln of the sum of ``exp(-E)`` over the hidden states, for complete rows."""
        rows, places = distinct_rows(spins)
        visible = slice(spins.shape[1])
        weights, bias = self.weights[visible, visible], self.bias[visible]
        block = block_rows(weights.size + 64 * len(bias))
        own = map_rows(lambda part: harmony(part, weights, bias), rows, block, n_jobs)
        return np.asarray(own + self._hidden_log_sums(rows, n_jobs))[places]

    def _hidden_log_sums(self, rows: Array, n_jobs: int | None) -> Array:
        def estimate(_: Replicas, log_weights: Array, __: int) -> Any:
            return logsumexp(log_weights) - np.log(LANES)

        return self._infer_each(rows, lambda table, _: table.log_sums, estimate, n_jobs)

    def pseudo_log_likelihood(self, spins: Array, n_jobs: int | None) -> Array:
        """Return each complete row's sum of ln P(unit | the other visible ones)."""
        visible = slice(spins.shape[1])

        def answer(rows: Array) -> Array:
            fields = row_products(rows, self.weights[visible, visible]) + self.bias[visible]
            gains = -2 * rows * fields - self._hidden_log_sums(rows, 1)[:, None]
            for column, gain in zip(rows.T, gains.T, strict=True):
                column *= -1
                gain += self._hidden_log_sums(rows, 1)
                column *= -1
            return np.asarray(-np.logaddexp(0, gains).sum(axis=1))

        rows, places = distinct_rows(spins)
        block = self._count_block_rows(len(self.bias) - spins.shape[1], spins.shape[1])
        return np.asarray(map_rows(answer, rows, block, n_jobs)[places])

    def hidden_means(self, spins: Array, n_jobs: int | None) -> Array:
        """Return the mean of each hidden unit, for complete rows."""
        return self._infer(spins, lambda table, _: table.means(), _read_means, n_jobs)

    def visible_means(self, spins: Array, n_jobs: int | None) -> Array:
        """Return the rows with each unknown unit replaced by its mean."""
        return self._fill(
            spins,
            lambda table, count: table.means()[:, :count],
            lambda chains, log_weights, count: _read_means(chains, log_weights, count)[:count],
            n_jobs,
        )

    def most_probable(self, spins: Array, n_jobs: int | None) -> Array:
        """Return the rows with the unknown units at their most probable joint values."""

        def likeliest(table: Enumeration, count: int) -> Array:
            chances = table.chances.reshape(len(table.chances), -1, 1 << count).sum(axis=1)
            return states_of(chances.argmax(axis=1), count)

        return self._fill(spins, likeliest, _read_favourite, n_jobs)

    def _fill(
        self,
        spins: Array,
        exact: Callable[[Enumeration, int], Array],
        estimate: Callable[[Replicas, Array, int], Any],
        n_jobs: int | None,
    ) -> Array:
        filled = spins.astype(np.float64)
        gaps, places = distinct_rows(spins == 0)
        groups = np.split(np.argsort(places), np.bincount(places).cumsum()[:-1])
        for is_unknown, rows in zip(gaps, groups, strict=True):
            if is_unknown.any():
                filled[np.ix_(rows, is_unknown)] = self._infer(spins[rows], exact, estimate, n_jobs)
        return filled

    def _infer(
        self,
        spins: Array,
        exact: Callable[[Enumeration, int], Array],
        estimate: Callable[[Replicas, Array, int], Any],
        n_jobs: int | None,
    ) -> Array:
        rows, places = distinct_rows(spins)
        return self._infer_each(rows, exact, estimate, n_jobs).take(places, axis=0)

    def _is_exact(self, n_free: int) -> bool:
        return n_free <= _MOST_IN_ROW * self._may_enumerate

    def _count_block_rows(self, n_free: int, n_visible: int) -> int:
        return block_rows((64 << n_free) + n_free * n_visible) if self._is_exact(n_free) else 8

    def _infer_each(
        self,
        spins: Array,
        exact: Callable[[Enumeration, int], Array],
        estimate: Callable[[Replicas, Array, int], Any],
        n_jobs: int | None,
    ) -> Array:
        """Answer rows that lack the same units. Clamped units only add to the others' biases."""
        unknown = np.flatnonzero(spins[0] == 0)
        free = np.concatenate([unknown, np.arange(spins.shape[1], len(self.bias))])
        to_free = self.weights.take(free, axis=1)
        weights, inputs = to_free.take(free, axis=0), to_free[: spins.shape[1]]

        def settle(row: Array, field: Array) -> Any:
            key = int.from_bytes(hashlib.blake2s(row.tobytes(), digest_size=7).digest())
            run = anneal(Network.of(weights, field), self._seed, key, _ROW_SWEEPS)
            return estimate(*run, len(unknown))

        def answer(rows: Array) -> Array:
            fields = row_products(rows, inputs) + self.bias[free]
            if self._is_exact(len(free)):
                return exact(Enumeration.of(weights, fields), len(unknown))
            return np.array(list(map(settle, rows, fields)))

        return map_rows(answer, spins, self._count_block_rows(len(free), len(inputs)), n_jobs)


def _read(chains: Replicas) -> Array:
    """Return successive states of the chains, with shape (readings, units, LANES)."""
    readings = np.empty((_ROW_READINGS, *chains.states.shape), np.int8)
    for reading in readings:
        chains.sweep(np.ones(3), GLAUBER)
        reading[:] = chains.states
    return readings


def _read_means(chains: Replicas, log_weights: Array, _: int) -> Any:
    return np.clip(_read(chains).mean(axis=0) @ softmax(log_weights), -1, 1)


def _read_favourite(chains: Replicas, log_weights: Array, count: int) -> Array:
    if count > _MOST_COUNTED:
        chains.sweep(_QUENCH, GLAUBER)
        return chains.states[:count, chains.energies().argmin()]
    numbers = (1 << np.arange(count)) @ (_read(chains)[:, :count] > 0)
    votes = np.bincount(numbers.ravel(), np.tile(softmax(log_weights), _ROW_READINGS))
    return states_of(np.asarray(votes.argmax()), count)
