"""Recall from many cues: how they are shared among threads, and the inner loops of a step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.threads import block_rows, stack_blocks, stop_if_cancelled
from hebbkit._ops import Ops

__all__ = [
    "CONVERGED",
    "CYCLED",
    "MOVING",
    "CueCost",
    "drift",
    "map_cues",
    "stop_if_cancelled",
    "take_step",
]

# The outcomes of a step. The first two are also False and True.
MOVING, CONVERGED, CYCLED = 0, 1, 2


class CueCost(NamedTuple):
    """What the recall of one cue costs."""

    #: In multiply-adds.
    work: float
    #: The fewest cues that make good use of one pass over the weights.
    together: int


def map_cues(function: Callable[[slice], Array], n_cues: int, cost: CueCost, ops: Ops) -> Array:
    """Call ``function`` on runs of cues that cover all, and stack its answers."""
    # Blocks are equal and even in number, or a few long ones would leave a thread idle.
    n_blocks = n_cues / block_rows(cost.work, least=cost.together)
    size = n_cues if n_blocks <= 1 else math.ceil(n_cues / (2 * round(n_blocks / 2)))
    return stack_blocks(function, n_cues, size, ops.n_jobs)


def take_step(new: Array, active: Array, states: Array, earlier: Array) -> Array:
    """Move the ``active`` rows of spins on to ``new``, and return the outcomes of that step.

    ``earlier`` follows one step behind ``states``.
    """
    _take_step(new, active, states, earlier, outcomes := np.empty(len(active), np.int8))
    return outcomes


@lean_kernel
def _take_step(new: Array, active: Array, states: Array, earlier: Array, outcomes: Array) -> None:
    for position in range(active.size):
        row, has_gaps, has_moved, is_fresh = active[position], False, False, False
        for unit in range(new.shape[1]):
            has_gaps |= new[position, unit] == 0
            has_moved |= new[position, unit] != states[row, unit]
            is_fresh |= new[position, unit] != earlier[row, unit]
        for unit in range(new.shape[1]):
            earlier[row, unit] = states[row, unit]
            states[row, unit] = new[position, unit]
        is_moving = has_gaps or (has_moved and is_fresh)
        outcomes[position] = MOVING if is_moving else CYCLED if has_moved else CONVERGED


def drift(potentials: Array, active: Array, fields: Array, rate: float, tol: float) -> Array:
    """Do ``u += rate * (field - u)`` in the ``active`` rows. Say which were all within ``tol``."""
    is_at_rest = np.empty(len(active), bool)
    _drift(potentials, active, fields, float(rate), float(tol), is_at_rest)
    return is_at_rest


@lean_kernel
def _drift(
    potentials: Array, active: Array, fields: Array, rate: float, tol: float, is_at_rest: Array
) -> None:
    for position in range(active.size):
        row, is_far = active[position], False
        for unit in range(fields.shape[1]):
            change = fields[position, unit] - potentials[row, unit]
            is_far |= abs(change) > tol
            potentials[row, unit] += rate * change
        is_at_rest[position] = not is_far
