"""Runs the kernels of a restricted Boltzmann machine on plain arrays."""

from typing import Any, NamedTuple, cast

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.driver import slices
from hebbkit._engine.threads import map_blocks
from hebbkit._ops import Ops, Totals, gibbs_kernels
from hebbkit._ops.gibbs_kernels import CDBuffers, CDSettings, Chains, RBMParameters
from hebbkit._schema.sparse import dense

#: The sum over the rows of the mean squared gap between the two phases' visible means.
TOTALS = ("mean_gap",)

_CHAINS_IN_BLOCK = 64
CHAINS_FOR_A_CUE = 16
_NOTHING_KNOWN = np.empty((0, 0), np.float32)


def affine(rows: Array, weights: Array, bias: Array) -> Array:
    """Return ``rows @ weights + bias``, with the same bits for a row alone as in a batch."""
    out = np.empty((len(rows), len(bias)))
    gibbs_kernels.affine(rows, weights, bias, out, np.empty(len(weights), np.int64))
    return out


class UnitCoding(NamedTuple):
    """A visible unit is ``(x - offset) / scale``."""

    offset: Any = 0.0
    scale: Any = 1.0

    def apply(self, X: Array) -> Array:
        """Return rows as units, in any dtype."""
        is_same = isinstance(self.scale, float) and self == (0, 1)
        return X if is_same else (X - self.offset) / self.scale


class Phase(NamedTuple):
    """The visible units of a step's rows or chains, and the hidden means that they give."""

    visible: Array
    hidden_means: Array

    def correlations(self) -> Array:
        """Return the mean product of each hidden unit with each visible one."""
        return self.hidden_means.T @ self.visible / len(self.visible)


class CDWorkspace:
    """Copies of all that contrastive divergence changes, laid out for a run of steps.

    ``velocity`` has the shape of the weights, and ``chains`` (temperatures, chains, hidden).
    """

    #: The phases of the last step.
    clamped: Phase
    free: Phase

    def __init__(
        self,
        rbm: RBMParameters,
        settings: CDSettings,
        *,
        visible_center: Array,
        hidden_center: Array,
        noise: Array,
        velocity: Array | None,
        chains: Array,
    ) -> None:
        self.rbm, self.settings = rbm.astype(np.float32), settings
        self.n_chains = chains.shape[1]
        self.buffers = CDBuffers(
            visible_center.copy(),
            hidden_center.copy() if settings.is_centered else np.zeros_like(hidden_center),
            noise.copy(),
            np.zeros(rbm.weights.shape if settings.momentum else (0, 0), np.float32),
            np.ones_like(visible_center),
        )
        if settings.momentum and velocity is not None:
            self.buffers.velocity[:] = velocity
        shape = settings.n_temperatures, *chains.shape[1:]
        hidden = np.resize(chains, shape).reshape(-1, shape[2])
        self._chains = Chains.start(hidden, len(rbm.weights))
        #: The chains' hidden states, coldest first.
        self.chains = self._chains.hidden.reshape(shape)

    def on(self, ops: Ops, rows: Rows) -> "CDWorkspace":
        """Return what takes the steps on these rows: this workspace, or its like on a device."""
        if ops.device is None:
            return self
        from hebbkit._ops.torch.gibbs import DeviceWorkspace

        X = ops.kept(rows)
        return cast(CDWorkspace, DeviceWorkspace(self, getattr(X, "tensor", X), ops.device))

    def units(self, rows: Rows, places: Array, coding: UnitCoding, trust: Array | None) -> Array:
        """Return some rows in float32, as units but for the noise, which each step changes.

        A wild row, whose ``trust`` is under 1, is drawn in to the mean, where it teaches little.
        """
        units = np.asarray(coding.apply(dense(rows.X[places])), np.float32)
        if trust is None:
            return units
        share, center = trust[:, None], self.buffers.visible_center
        return np.where(share < 1, center + share * (units - center), units).astype(np.float32)

    def hidden_fields(self, units: Array) -> Array:
        """Return the inputs of the hidden layer, given some `units`."""
        return (units / self.buffers.noise @ self.rbm.weights + self.rbm.hidden_bias).astype(float)

    def visible_fields(self, hidden: Array) -> tuple[Array, Array]:
        """Return the inputs of the visible layer, and each hidden state's sum of biases."""
        fields = hidden @ self.rbm.weights.T + self.rbm.visible_bias
        return fields.astype(float), hidden @ self.rbm.hidden_bias

    def get_chains(self, chains: slice) -> Array:
        """Return the hidden states of some of the coldest chains."""
        return self.chains[0, chains]

    def set_chains(self, chains: slice, hidden: Array) -> None:
        """Replace them."""
        self.chains[0, chains] = hidden

    def set_gains(self, gains: Array) -> None:
        """Let each visible unit learn at so many times the rate."""
        self.buffers.gains[:] = gains

    def learn(
        self, X: Array, rates: Array, batch_size: int, seed: int, first_step: int, totals: Totals
    ) -> None:
        """Take a step on each mini-batch of some `units`."""
        X, clock = read_only(X, np.float32), (seed, first_step, batch_size)
        clamped = gibbs_kernels.learn(
            self.rbm, self.buffers, self.settings, self._chains, X, rates, clock, totals.values
        )
        coldest = slice(self.n_chains)
        self.clamped = Phase(*clamped)
        self.free = Phase(self._chains.visible[coldest], self._chains.hidden_means[coldest])

    def finish(self) -> "CDWorkspace":
        """Return the workspace in main memory, with all that the steps have changed."""
        return self


class AnnealedRows(NamedTuple):
    """One row for each chain."""

    log_weights: Array
    visible: Array
    #: In chains with a cue, the visible means over the sweeps at beta = 1.
    visible_means: Array
    hidden: Array


def n_held(betas: Array) -> int:
    """Return the number of sweeps at beta = 1, or 1 if there are none."""
    return max(int(np.count_nonzero(betas[:-1] == 1)), 1)


def anneal(
    rbm: RBMParameters, count: int, betas: Array, seed: int, ops: Ops, cues: Array | None = None
) -> AnnealedRows:
    """Sweep ``count`` chains once at each inverse temperature but the last."""
    if ops.device is not None:
        from hebbkit._ops.torch import gibbs

        return gibbs.anneal(rbm, count, betas, seed, cues, ops.device)
    rbm = rbm.astype(np.float32)
    n_features, n_hidden = rbm.weights.shape

    def run(rows: slice) -> AnnealedRows:
        n_chains = rows.stop - rows.start
        chains = Chains.start(np.zeros((n_chains, n_hidden)), n_features)
        known = _NOTHING_KNOWN
        if cues is not None:
            known = cues[np.arange(rows.start, rows.stop) // CHAINS_FOR_A_CUE]
        sums = np.zeros(n_chains), np.zeros((n_chains, known.shape[1]))
        key = random.draw_seed(random.generator(seed, rows.start))
        for steps in slices(len(betas) - 1, 2 * n_chains * rbm.weights.size):
            gibbs_kernels.anneal(rbm, chains, betas, known, key, steps, sums)
        return AnnealedRows(sums[0], chains.visible, sums[1] / n_held(betas), chains.hidden)

    parts = map_blocks(run, count, _CHAINS_IN_BLOCK, ops.n_jobs)
    return AnnealedRows._make(map(np.concatenate, zip(*parts, strict=True)))
