"""The dynamics of -1/+1 units. A state of 0 is a unit whose value is not known yet."""

from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import random, simd
from hebbkit._engine.arrays import Array
from hebbkit._engine.couplings import Couplings
from hebbkit._engine.jit import inline, lean_kernel

# So many states share each row of a factor while it is in the cache. A multiple of four.
_TILE = 12


class Acceptance(NamedTuple):
    """How a unit answers its field during one step.

    At ``temperature`` T it turns on with probability ``1 / (1 + exp(-2 field / T))``. At zero it
    takes the field's sign, and keeps its state if the field is within ``dead_zone`` of zero.
    Row r of a block draws from the stream ``first_stream + r`` of ``seed``.
    """

    step: int
    dead_zone: float
    temperature: float = 0.0
    seed: int = 0
    first_stream: int = 0

    def at(self, step: int) -> "Acceptance":
        """Return the same rule for another step."""
        return Acceptance(step, *self[1:])


@inline
def _noise_key(rule: Acceptance, row: int) -> int:
    return random.draw(random.draw(rule.seed, rule.first_stream + row), rule.step)


@inline
def _noise(rule: Acceptance, key: int, unit: int) -> float:
    chance = random.uniform(key, unit)
    return float(0.5 * rule.temperature * np.log(chance / (1.0 - chance)))


@inline
def _accept(rule: Acceptance, field: float, state: int) -> int:
    # An unknown unit waits one step for its neighbours to decide it, and then falls to off.
    kept = -1 if state == 0 and rule.step > 0 else state
    return 1 if field > rule.dead_zone else -1 if field < -rule.dead_zone else kept


@inline
def _take_turn(
    rows: Array, states: Array, summaries: Array, row: int, unit: Any, field: Any, rule: Acceptance
) -> bool:
    """Let a unit answer its field. Say whether it changed, or is still unknown."""
    state, width = states[row, unit], simd.lanes(rows, 1)
    if rule.temperature > 0:
        field += _noise(rule, _noise_key(rule, row), unit)
    elif field * state > 0:
        return False
    new_state = _accept(rule, field, state)
    if new_state != state:
        states[row, unit] = new_state
        for j in range(0, rows.shape[1], width):
            weights = simd.load(rows, (unit, j), width)
            summary = simd.load(summaries, (row, j), width)
            simd.store(summaries, (row, j), simd.fma(new_state - state, weights, summary))
    return bool(new_state != state or new_state == 0)


@lean_kernel
def _walk_weights(
    rows: Array,
    bias: Array,
    states: Array,
    summaries: Array,
    clamped: Array,
    active: Array,
    order: Array,
    rule: Acceptance,
    moved: Array,
) -> None:
    for position in range(active.size):
        row, may_move = active[position], rule.temperature > 0 or order.size < bias.size
        if not may_move:
            # In order, the units are read many at a time, which spares a state at rest its sweep.
            for j in range(bias.size):
                may_move |= (summaries[row, j] + bias[j]) * states[row, j] <= 0
        if not may_move:
            continue
        for visit in range(order.size):
            unit = np.uint64(order[visit])
            if not (clamped.size and clamped[row, unit]):
                field = summaries[row, unit] + bias[unit]
                if _take_turn(rows, states, summaries, row, unit, field, rule):
                    moved[position] = True


@inline
def _four_products(rows: Array, unit: Any, summaries: Array, four: Any) -> Any:
    """Multiply a unit's row by four summaries at once, which share its loads."""
    width = simd.lanes(rows, 1)
    a = b = c = d = simd.zeros(rows, width)
    for j in range(0, rows.shape[1], width):
        weights = simd.load(rows, (unit, j), width)
        a = simd.fma(weights, simd.load(summaries, (four[0], j), width), a)
        b = simd.fma(weights, simd.load(summaries, (four[1], j), width), b)
        c = simd.fma(weights, simd.load(summaries, (four[2], j), width), c)
        d = simd.fma(weights, simd.load(summaries, (four[3], j), width), d)
    return simd.total(a), simd.total(b), simd.total(c), simd.total(d)


@lean_kernel
def _walk_factor(
    diagonal: Array,
    rows: Array,
    bias: Array,
    states: Array,
    summaries: Array,
    clamped: Array,
    active: Array,
    order: Array,
    rule: Acceptance,
    moved: Array,
) -> None:
    last = active.size - 1
    for first in range(0, active.size, _TILE):
        for visit in range(order.size):
            unit = np.uint64(order[visit])
            for at in range(first, min(first + _TILE, active.size), 4):
                four = (
                    active[at],
                    active[min(at + 1, last)],
                    active[min(at + 2, last)],
                    active[min(at + 3, last)],
                )
                sums = _four_products(rows, unit, summaries, four)
                for position in range(at, min(at + 4, active.size)):
                    row = active[position]
                    if not (clamped.size and clamped[row, unit]):
                        field = (
                            sums[position - at] - diagonal[unit] * states[row, unit] + bias[unit]
                        )
                        if _take_turn(rows, states, summaries, row, unit, field, rule):
                            moved[position] = True


def update_in_turn(
    couplings: Couplings,
    states: Array,
    summaries: Array,
    clamped: Array,
    active: Array,
    order: Array,
    rule: Acceptance,
) -> Array:
    """Update the units in ``order`` one by one, in the ``active`` rows. Say which rows moved.

    ``clamped`` marks the units that are held; an empty array holds none.
    """
    moved = np.zeros(len(active), bool)
    sweep = couplings.rows, couplings.bias, states, summaries, clamped, active, order, rule, moved
    if couplings.walks_factor:
        _walk_factor(couplings.diagonal, *sweep)
    else:
        _walk_weights(*sweep)
    return moved


@lean_kernel
def _update_together(
    fields: Array, states: Array, active: Array, rule: Acceptance, new_states: Array
) -> None:
    for position in range(active.size):
        if rule.temperature > 0:
            key = _noise_key(rule, active[position])
            for unit in range(fields.shape[1]):
                fields[position, unit] += _noise(rule, key, unit)
        for unit in range(fields.shape[1]):
            field, state = fields[position, unit], states[position, unit]
            new_states[position, unit] = _accept(rule, field, state)


def update_together(fields: Array, states: Array, active: Array, rule: Acceptance) -> Array:
    """Return the states after a whole layer answers its ``fields``, which are used up.

    ``fields`` and ``states`` hold the ``active`` rows only.
    """
    new_states = np.empty(states.shape, np.int8)
    _update_together(fields, np.ascontiguousarray(states), active, rule, new_states)
    return new_states
