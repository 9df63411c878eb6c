"""Contrastive divergence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit._ops import Ops
from hebbkit._ops.gibbs import CDWorkspace
from hebbkit._ops.gibbs_kernels import CDSettings
from hebbkit._schema.params import LearningRate
from hebbkit._train.steps import LOWER_THE_RATE, DivergenceError, Notes, Steps
from hebbkit.boltzmann import _rare_units, _rbm_pace, _throttle
from hebbkit.boltzmann._averaging import averaging
from hebbkit.boltzmann._rbm_jumps import N_AIMS, offer_jumps
from hebbkit.boltzmann._rbm_state import RBMState

_MOST_STAGED_VALUES = 1 << 21
_MOST_AVERAGED_STEPS, _RECENT_STEPS = 1000, 500
_TOLERATED_SWING = 1.15
_LEARNED = "weights", "bias", "visible_bias", "noise"
# No data asks for a weight this large: its unit would be certain a thousand times over.
_RUNAWAY = 1e4


class RBMRule(NamedTuple):
    """The variant of contrastive divergence, its rate, and what it needs to know of the call."""

    settings: CDSettings
    rate: LearningRate
    is_stream: bool
    #: The rows in a pass of a fit.
    n_rows: int
    alphabet: str
    seed: int
    ops: Ops
    #: Lowers the weights of wild rows; None if there are none.
    discount: Callable[[Rows], Rows] | None


def contrastive_divergence(state: RBMState, steps: Steps, rule: RBMRule) -> Notes:
    """For each mini-batch ``v_pos`` in turn, one compiled step does this::

        h_pos = sigmoid(v_pos @ W.T + b)
        if not persistent:
            chains = sample_bernoulli(h_pos)
        for _ in range(k):
            v_neg = sample_bernoulli(sigmoid(chains @ W + a))  # or normal(chains @ W + a, 1)
            h_neg = sigmoid(v_neg @ W.T + b)
            chains = sample_bernoulli(h_neg)
        W += rate * (h_pos.T @ v_pos / len(v_pos) - h_neg.T @ v_neg / len(v_neg))
        b += rate * (mean(h_pos) - mean(h_neg))
        a += rate * (mean(v_pos) - mean(v_neg))

    Centering subtracts each unit's mean in those products, and corrects the biases for it. In
    tempering, the chains swap states with hotter ones after each sweep. A categorical group is
    drawn by a softmax, and so is a category that a row lacks.
    """
    coding = state.coding(rule.alphabet, with_noise=False)
    rates = _rbm_pace.rates(state, steps, rule.rate, rule.is_stream)
    size, step, order = steps.batch_size, steps.first, steps.indices
    most = max(1, _MOST_STAGED_VALUES // (size * steps.rows.n_features))
    is_auto_stream = rule.is_stream and rule.rate == "auto"
    n_averaged = _MOST_AVERAGED_STEPS if is_auto_stream else 0

    def units(places: Array) -> Array:
        trust = None
        if rule.discount:
            trust = rule.discount(Rows(steps.rows.take(places).X)).sample_weight
        return workspace.units(steps.rows, places, coding, trust)

    with rule.ops.working(), averaging(state, _LEARNED, n_averaged) as note:
        workspace = state.workspace(rule.settings).on(rule.ops, steps.rows)
        if not rule.is_stream:
            _set_gains(workspace, state, rule, rule.n_rows)
        while len(order):
            period = _rbm_pace.steps_between_jumps(step, steps, rule.rate, rule.is_stream)
            count = min(period - step % period, most, len(rates))
            v_pos = units(order[: count * size])
            if rule.settings.is_persistent and step and not step % period:
                aims = v_pos if size >= N_AIMS else units(_rows_around(step, steps))
                offer_jumps(workspace, state.layer, aims, random.generator(rule.seed, step))
            if rule.is_stream:
                _set_gains(workspace, state, rule, step * size)
            own = rates[:count] * (state.throttle if is_auto_stream else 1)
            workspace.learn(v_pos, own, size, rule.seed, step, steps.totals)
            step, order, rates = step + count, order[count * size :], rates[count:]
            if is_auto_stream or not len(order):
                state.update_from(finished := workspace.finish())
                note(step, count)
            if is_auto_stream:
                _take_note(state, finished, count)
    learned = (getattr(state, name) for name in _LEARNED)
    if not all(np.vdot(array, array) < array.size * _RUNAWAY**2 for array in learned):
        n_steps = steps.first + steps.length
        raise DivergenceError(f"Training diverged within {n_steps:,} steps. {LOWER_THE_RATE}")
    return {"clamped": finished.clamped.correlations, "free": finished.free.correlations}


def _rows_around(step: int, steps: Steps) -> Array:
    """Return the rows of a step and its neighbours, since a short one gives jumps too few aims."""
    first = (steps.start + step - steps.first) * steps.batch_size
    return steps.order[max(min(first, len(steps.order) - N_AIMS), 0) :][:N_AIMS]


def _set_gains(workspace: CDWorkspace, state: RBMState, rule: RBMRule, n_rows: int) -> None:
    if rule.rate == "auto" and state.moments is not None:
        budget = _rare_units.STREAM_BUDGET if rule.is_stream else _rare_units.FIT_BUDGET
        workspace.set_gains(_rare_units.gains(state.moments, n_rows, budget, state.layer))


def _take_note(state: RBMState, workspace: CDWorkspace, n_steps: int) -> None:
    """Update what sets the pace of a stream."""
    rows, chains = workspace.clamped.visible, workspace.free.visible
    by_chance = np.vstack([rows, chains]).var(axis=0).sum() * (1 / len(rows) + 1 / len(chains))
    gap = rows.mean(axis=0) - chains.mean(axis=0)
    _throttle.adjust(state, gap, float(by_chance), _TOLERATED_SWING, n_steps)
    if (before := state.moments) is not None:
        latest = _rare_units.moments(rows, state.visible_center, state.layer)
        state.moments = before + np.float32(n_steps / _RECENT_STEPS) * (latest - before)
