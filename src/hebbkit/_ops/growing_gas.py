"""Online steps of the growing neural gas."""

from typing import NamedTuple

import numpy as np

from hebbkit._engine import online
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit._ops.quantization import Presentation

# Ages are kept one higher, so that a new matrix of them needs no filling.
_NO_EDGE, _NEW_EDGE = 0, 1
# Errors fade by the factor e over this many insertions.
_ERROR_MEMORY = 10


class Growth(NamedTuple):
    """A unit is inserted once in ``interval`` steps, and an edge lasts for ``max_age`` wins."""

    first_step: int
    interval: int
    most_units: int
    max_age: int
    neighbour_share: float


class Gas(NamedTuple):
    """Units with their accumulated errors, and the pairs that are joined with their ages."""

    weights: Array
    errors: Array
    edges: Array
    ages: Array


class _Graph(NamedTuple):
    ages: Array
    degrees: Array


def grow(gas: Gas, shown: Presentation, growth: Growth) -> tuple[Gas, int]:
    """Return the gas after these rows, and the last winner."""
    (n_units, n_features), n_new = gas.weights.shape, len(shown.indices) // growth.interval + 1
    room = max(n_units, min(growth.most_units, n_units + n_new))
    require_memory(5.0 * room**2, f"The edges among {room:,} units")
    weights, errors = np.zeros((room, n_features), gas.weights.dtype), np.zeros(room)
    weights[:n_units], errors[:n_units] = gas.weights, gas.errors
    ages = np.zeros((room, room), np.int32)
    ages[*gas.edges.T] = ages[*gas.edges.T[::-1]] = gas.ages + _NEW_EDGE
    columns = online.to_columns(weights)
    units = columns, _Graph(ages, np.bincount(gas.edges.ravel(), minlength=room)), errors
    n_units, winner = _grow(
        *shown.for_kernel(), units, n_units, growth, shown.totals.values, online.scratch(columns)
    )
    ends = np.column_stack(np.divmod(np.flatnonzero(ages != _NO_EDGE), room))
    edges = ends[ends[:, 0] < ends[:, 1]]
    edge_ages = ages[*edges.T].astype(np.int64) - _NEW_EDGE
    return Gas(online.from_columns(columns, n_units), errors[:n_units], edges, edge_ages), winner


@lean_kernel
def _grow(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    gas: tuple[Array, _Graph, Array],
    n_units: int,
    growth: Growth,
    tally: Array,
    scratch: Array,
) -> tuple[int, int]:
    columns, graph, errors = gas
    ages = graph.ages
    distances, winner = scratch[0], -1
    fading = np.exp(-1 / (_ERROR_MEMORY * growth.interval))
    for step in range(rows.size):
        x = X[online.fetch_ahead(X, rows, step)]
        if online.is_empty(x) or not rates[step]:
            continue
        online.measure(columns, x, metric, distances)
        winner = online.first_least(distances, n_units)
        online.count_error(tally, distances[winner], metric)
        errors[winner] += (
            min(rates[step] / online.LEAST_RATE, 1) * online.length(distances[winner], metric) ** 2
        )
        distances[winner] = np.inf
        runner_up, has_lost_edge = online.first_least(distances, n_units), False
        online.move_one(columns, winner, x, rates[step])
        for unit in range(n_units):
            errors[unit] *= fading
        for unit in range(n_units):
            if ages[winner, unit] != _NO_EDGE:
                online.move_one(columns, unit, x, rates[step] * growth.neighbour_share)
                is_old = ages[winner, unit] > growth.max_age
                _connect(graph, winner, unit, _NO_EDGE if is_old else ages[winner, unit] + 1)
                has_lost_edge |= is_old
        _connect(graph, winner, runner_up, _NEW_EDGE)
        if has_lost_edge:
            n_units = _drop_isolated(columns, graph, errors, n_units)
        if (growth.first_step + step + 1) % growth.interval == 0 and n_units < growth.most_units:
            n_units = _insert(columns, graph, errors, n_units)
    return n_units, winner


@inline
def _connect(graph: _Graph, unit: int, other: int, age: int) -> None:
    change = int(age != _NO_EDGE) - int(graph.ages[unit, other] != _NO_EDGE)
    graph.degrees[unit] += change
    graph.degrees[other] += change
    graph.ages[unit, other] = graph.ages[other, unit] = age


@inline
def _drop_isolated(columns: Array, graph: _Graph, errors: Array, n_units: int) -> int:
    """Remove units without edges, by moving the last unit into their place."""
    for unit in range(n_units - 1, -1, -1):
        if graph.degrees[unit] == 0:
            n_units -= 1
            errors[unit] = errors[n_units]
            for j in range(len(columns)):
                columns[j, unit] = columns[j, n_units]
            for other in range(n_units):
                if graph.ages[n_units, other] != _NO_EDGE:
                    _connect(graph, unit, other, graph.ages[n_units, other])
                    _connect(graph, n_units, other, _NO_EDGE)
    return n_units


@inline
def _insert(columns: Array, graph: _Graph, errors: Array, n_units: int) -> int:
    """Put a unit between the one with the largest error and its worst neighbour."""
    worst, partner = 0, -1
    for unit in range(n_units):
        worst = unit if errors[unit] > errors[worst] else worst
    for unit in range(n_units):
        if graph.ages[worst, unit] != _NO_EDGE and (partner < 0 or errors[unit] > errors[partner]):
            partner = unit
    if partner < 0:
        return n_units
    for j in range(len(columns)):
        columns[j, n_units] = (columns[j, worst] + columns[j, partner]) / 2
    _connect(graph, worst, partner, _NO_EDGE)
    _connect(graph, worst, n_units, _NEW_EDGE)
    _connect(graph, partner, n_units, _NEW_EDGE)
    errors[partner] /= 2
    errors[n_units] = errors[worst] = errors[worst] / 2
    return n_units + 1
