"""The visible means of a restricted machine given a cue, over all the modes that it leaves open.

A few clamped chains would each stay in one mode, and might never find a narrow one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax, xlogy

from hebbkit._engine.arrays import Array
from hebbkit._ops.gibbs import CHAINS_FOR_A_CUE, AnnealedRows
from hebbkit._ops.visible_units import VisibleLayer

N_SAMPLES, N_STEPS = 2048, 500
# The share of the samples that a cue must match. None matches by more than 1, so a mode that they
# lack is too light to matter.
_COMMON = 1 / 32
# The chains of all cues at once could dwarf the cues themselves.
_CUES_AT_ONCE = 256
# In nats. Chains that give a mode so much less than its bound have missed it.
_SHORTFALL = 1.0


class Landscape(NamedTuple):
    """A machine's modes, and the base from which its chains cool."""

    hidden_means: Array
    visible_means: Array
    #: ln of a lower bound on each mode's mass, over the mass of the base.
    bounds: Array
    base_means: Array


def from_samples(
    cues: Array, layer: VisibleLayer, at_hand: Array, draw: Callable[[], Array]
) -> Array:
    """Return the visible means given each common cue, and NaN for the other cues.

    A sample is the visible means given a hidden state. A few are ``at_hand``, to tell whether it is
    worth the time to ``draw`` many.
    """
    means = np.full(cues.shape, np.nan)
    may_be_common = np.exp(_log_matches(cues, layer, at_hand)).mean(axis=1) > _COMMON / 4
    rows = np.flatnonzero(may_be_common & _has_whole_groups(cues, layer))
    for first in range(0, len(rows), _CUES_AT_ONCE):
        own, samples = rows[first : first + _CUES_AT_ONCE], draw()
        matches = np.exp(_log_matches(cues[own], layer, samples))
        is_common = matches.mean(axis=1) > _COMMON
        shares = matches[is_common] / matches[is_common].sum(axis=1, keepdims=True)
        means[own[is_common]] = shares @ samples
    return means


def from_chains(
    cues: Array, layer: VisibleLayer, landscape: Landscape, run: Callable[[Array], AnnealedRows]
) -> Array:
    """Return the visible means given each cue, from clamped chains and the modes that they miss."""
    means = np.empty(cues.shape)
    for first in range(0, len(cues), _CUES_AT_ONCE):
        own = cues[rows := slice(first, first + _CUES_AT_ONCE)]
        chains = run(own.astype(np.float32, order="C"))
        # Cooling may trap most chains in a minor mode, which their importance weights correct.
        masses = chains.log_weights.reshape(len(own), -1) - np.log(CHAINS_FOR_A_CUE)
        missed = _missed_masses(own, layer, landscape, masses, chains.hidden)
        of_chains, of_modes = np.hsplit(softmax(np.c_[masses, missed], axis=1), [CHAINS_FOR_A_CUE])
        found = chains.visible_means.reshape(len(own), CHAINS_FOR_A_CUE, -1)
        means[rows] = np.einsum("ij,ijk->ik", of_chains, found) + of_modes @ landscape.visible_means
    return means


def _missed_masses(
    cues: Array, layer: VisibleLayer, landscape: Landscape, masses: Array, ends: Array
) -> Array:
    """Return ln of each mode's mass given each cue, or -inf where its chains account for that."""
    matches = _log_matches(cues, layer, np.vstack([landscape.base_means, landscape.visible_means]))
    due = landscape.bounds + matches[:, 1:] - matches[:, :1]
    nearest = cdist(ends, landscape.hidden_means).argmin(axis=1).reshape(len(cues), -1, 1)
    is_there = nearest == np.arange(len(landscape.bounds))
    found = logsumexp(np.where(is_there, masses[:, :, None], -np.inf), axis=1)
    is_missed = (due > found + _SHORTFALL) & _has_whole_groups(cues, layer)[:, None]
    return np.where(is_missed, due, -np.inf)


def _has_whole_groups(cues: Array, layer: VisibleLayer) -> Array:
    """Say of each cue whether it rules out no category of an unknown group."""
    if not layer.has_groups:
        return np.ones(len(cues), bool)
    n_open = layer.group_sums(np.isnan(cues))
    return np.asarray(((n_open == 0) | (n_open == layer.sizes)).all(axis=1))


def _log_matches(cues: Array, layer: VisibleLayer, samples: Array) -> Array:
    """Return ln of each cue's chance given each sample, as a share of the most that it could be."""
    is_known, values = ~np.isnan(cues), np.nan_to_num(cues)
    is_real = ~layer.is_member & layer.is_gaussian
    chances = samples.clip(1e-12, 1 - 1e-12)
    if_off = np.where(is_real, -np.square(samples) / 2, xlogy(~layer.is_member, 1 - chances))
    slopes = np.where(is_real, samples, np.log(chances) - if_off)
    own = np.square(values) @ is_real / 2
    return np.asarray(values @ slopes.T + is_known @ if_off.T - own[:, None])
