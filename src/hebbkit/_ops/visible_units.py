"""The kinds of visible unit in a restricted machine, and all that differs between them."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from hebbkit._engine.arrays import Array
from hebbkit._ops.logistic_units import sigmoid, softplus_sums


class VisibleLayer:
    """Softmax groups, in each of which one unit is on, and *plain* units: Bernoulli or Gaussian.

    ``numbers`` has each unit's group, counted from 0, or -1 for a plain unit. Fields are rows of
    float64. A group in which no unit is on stands for an unknown category.
    """

    def __init__(self, numbers: Array, is_gaussian: bool) -> None:
        self.is_gaussian, self.is_member = is_gaussian, numbers >= 0
        self.sizes = np.bincount(numbers[self.is_member])
        #: The groups' units, one group after another, and where each group starts and ends.
        self.members = np.argsort(numbers, kind="stable")[len(numbers) - self.sizes.sum() :]
        self.starts = np.append(0, self.sizes.cumsum())
        self.has_groups = bool(self.sizes.size)
        self.plain = np.flatnonzero(~self.is_member) if self.has_groups else slice(None)
        self.n_plain = len(numbers) - len(self.members)

    @staticmethod
    def of(numbers: Array | None, n_units: int, is_gaussian: bool) -> "VisibleLayer":
        """Return a layer, which is shared: building one would be much of a one-row call."""
        return _layer(None if numbers is None else numbers.tobytes(), n_units, is_gaussian)

    @functools.cached_property
    def groups(self) -> list[Array]:
        """The units of each group."""
        return np.split(self.members, self.starts[1:])[:-1]

    @property
    def is_discrete(self) -> bool:
        """Whether the layer has a finite number of states."""
        return not (self.is_gaussian and self.n_plain)

    @property
    def n_states(self) -> int:
        """The number of states of a discrete layer."""
        return math.prod(self.sizes.tolist()) << self.n_plain

    def states(self, numbers: Array) -> Array:
        """Return the states of a discrete layer that have these numbers."""
        states = np.zeros((len(numbers), len(self.is_member)))
        states[:, self.plain] = numbers[:, None] >> np.arange(self.n_plain) & 1
        numbers = numbers >> self.n_plain
        for group in self.groups:
            numbers, chosen = np.divmod(numbers, len(group))
            states[np.arange(len(states)), group[chosen]] = 1
        return states

    def group_sums(self, values: Array) -> Array:
        """Return each row's sum in each group."""
        return np.add.reduceat(values[:, self.members], self.starts[:-1], axis=1, dtype=np.float64)

    def spread(self, of_groups: Array) -> Array:
        """Return each group's value once for each of its `members`."""
        return of_groups.repeat(self.sizes, axis=1)

    def _group_log_sums(self, fields: Array) -> Array:
        own = fields[:, self.members]
        tops = np.maximum.reduceat(own, self.starts[:-1], axis=1)
        sums = np.add.reduceat(np.exp(own - self.spread(tops)), self.starts[:-1], axis=1)
        return np.asarray(tops + np.log(sums))

    def _of_plain(self, values: Array) -> Array:
        return np.ascontiguousarray(values[:, self.plain]) if self.has_groups else values

    def means(self, fields: Array) -> Array:
        """Turn the fields into the units' means, in place, and return them."""
        if not self.has_groups:
            return fields if self.is_gaussian else sigmoid(fields)
        shares = np.exp(fields[:, self.members] - self.spread(self._group_log_sums(fields)))
        if not self.is_gaussian:
            sigmoid(fields)
        fields[:, self.members] = shares
        return fields

    def log_sums(self, fields: Array, bias: Array) -> Array:
        """Return ln of the sum or integral of exp(-E) over the layer, under fields with a bias."""
        plain = self._of_plain(fields)
        if self.is_gaussian:
            constant = self.n_plain * np.log(2 * np.pi) - np.square(bias[self.plain]).sum()
            sums = (np.square(plain).sum(axis=1) + constant) / 2
        else:
            sums = softplus_sums(plain)
        return sums + self._group_log_sums(fields).sum(axis=1) if self.has_groups else sums

    def energy(self, visible: Array, bias: Array) -> Array:
        """Return the part of the energy that has no hidden unit in it."""
        if not self.is_gaussian:
            return np.asarray(-np.einsum("ij,j->i", visible, bias))
        terms = np.square(visible - bias) / 2
        if self.has_groups:
            terms[:, self.members] = -visible[:, self.members] * bias[self.members]
        return np.asarray(terms.sum(axis=1))

    def moves(self, visible: Array, bias: Array, strides: Array) -> Iterator[tuple[Array, Array]]:
        """Yield changes of single plain units, each with what it takes from the layer's `energy`.

        A bit flips. A Gaussian unit goes up by its stride, and then down.
        """
        if not self.is_gaussian:
            yield 1 - 2 * visible, (1 - 2 * visible) * bias
            return
        for step in (strides, -strides):
            yield np.broadcast_to(step, visible.shape), step * (bias - visible - step / 2)

    def changed(self, states: Array, units: Array) -> Array:
        """Return the states with one unit of each changed: a bit flipped, or a category chosen."""
        is_chosen = np.arange(states.shape[1]) == units[:, None]
        changed = np.where(is_chosen, 1 - states, states)
        if self.has_groups:
            is_touched = self.spread(self.group_sums(is_chosen) > 0)
            changed[:, self.members] *= ~is_touched | is_chosen[:, self.members]
        return changed

    def draw(self, means: Array, rng: np.random.Generator) -> Array:
        """Return a state for each row of means."""
        states = rng.normal(means) if self.is_gaussian else 1.0 * (rng.random(means.shape) < means)
        if self.has_groups:
            # Of independent exponential clocks, each rings first in proportion to its rate.
            self._choose(means / rng.standard_exponential(means.shape), states)
        return np.asarray(states)

    def likeliest(self, means: Array, *, rounds_bits: bool) -> Array:
        """Return the means, with each group at its likeliest category and perhaps bits rounded."""
        states = 1.0 * (means > 0.5) if rounds_bits else means.copy()
        self._choose(means, states)
        return states

    def _choose(self, scores: Array, states: Array) -> None:
        for group in self.groups:
            states[:, group] = np.arange(len(group)) == scores[:, group].argmax(axis=1)[:, None]

    def as_shares(self, counts: Array) -> Array:
        """Return a copy of a vector, in which each group's values sum to 1."""
        shares = counts.copy()
        for group in self.groups:
            shares[group] /= shares[group].sum()
        return shares

    def fields_for(self, means: Array) -> Array:
        """Return the fields under which independent units have these means."""
        fields = means.copy() if self.is_gaussian else logit(means)
        if self.has_groups:
            fields[self.members] = np.log(means[self.members])
        return fields

    def base_fields(self, means: Array) -> Array:
        """Return the fields of the independent units from which annealing starts."""
        # Halfway from uniform to the data's means, it misses fewer modes than from those.
        fields = self.fields_for(means)
        if not self.is_gaussian:
            return fields / 2
        if self.has_groups:
            fields[self.members] /= 2
        return fields


@functools.lru_cache(16)
def _layer(numbers: bytes | None, n_units: int, is_gaussian: bool) -> VisibleLayer:
    groups = np.full(n_units, -1) if numbers is None else np.frombuffer(numbers, np.int64)
    return VisibleLayer(groups, is_gaussian)
