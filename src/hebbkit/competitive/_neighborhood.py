"""How a winner pulls its neighbours on the lattice, one row at a time or a whole epoch at once."""

from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import online, simd, vector_math
from hebbkit._engine.arrays import Array, padded_rows, read_only
from hebbkit._engine.jit import inline, kernel, lean_kernel
from hebbkit._engine.threads import block_rows, map_blocks, stack_blocks
from hebbkit.competitive._cells import Cells
from hebbkit.competitive.lattice import Lattice

GAUSSIAN, BUBBLE, MEXICAN_HAT = range(3)
KINDS = {"gaussian": GAUSSIAN, "bubble": BUBBLE, "mexican_hat": MEXICAN_HAT}

# Targets spread over this share of the radius: enough to reach idle units, and little blur.
TARGET_RADIUS_SHARE = 0.4
# In a batch even a faint pull decides where an idle unit goes, so it reaches as far as float64.
_BATCH_REACH = 500.0


class Neighborhood(NamedTuple):
    """A lattice and a profile, as kernels take them."""

    positions: Array
    periods: tuple[float, float]
    n_units: int
    kind: int

    @classmethod
    def of(cls, lattice: Lattice, kind: int, dtype: Any = np.float64) -> "Neighborhood":
        """Lay the positions out in the dtype of the weights."""
        positions = read_only(padded_rows(lattice.positions.T, dtype))
        return cls(positions, lattice.periods, len(lattice.positions), kind)


@inline
def _pulls(
    grid: Neighborhood, kind: int, winner: int, radius: float, rate: float, reach: float, out: Array
) -> None:
    """Write ``rate`` times the profile, and 0 where the Gaussian is under ``exp(-reach)``."""
    positions, width = grid.positions, simd.lanes(out, 1)
    for first in range(0, out.size, width):
        x = simd.absolute(simd.load(positions, (0, first), width) - positions[0, winner])
        y = simd.absolute(simd.load(positions, (1, first), width) - positions[1, winner])
        x, y = simd.minimum(x, grid.periods[0] - x), simd.minimum(y, grid.periods[1] - y)
        depth = (x * x + y * y) * (0.5 / radius**2)
        # The bubble's edge has a little room, so that a unit exactly on it is inside.
        is_near = (depth < (0.50001 if kind == BUBBLE else reach)) & (
            simd.lane_numbers(x) < grid.n_units - first
        )
        pull = simd.splat(rate, x)
        if kind != BUBBLE and simd.bits(is_near):
            pull *= vector_math.exp(0 - depth)
            if kind == MEXICAN_HAT:
                pull *= 1 - depth * 0.5
        simd.store(out, first, simd.select(is_near, pull, 0))


@inline
def _move_within_box(columns: Array, n_units: int, x: Array, pulls: Array) -> None:
    """A unit that is only ever repelled would fly off, so none may leave the map's own box."""
    for j in range(x.size):
        low = high = x[j]
        if low == high:
            for unit in range(n_units):
                low, high = min(low, columns[j, unit]), max(high, columns[j, unit])
            for unit in range(n_units):
                moved = columns[j, unit] + pulls[unit] * (x[j] - columns[j, unit])
                columns[j, unit] = min(max(moved, low), high)


@lean_kernel
def organise(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    columns: Array,
    grid: Neighborhood,
    radii: Array,
    targets: Any,
    tally: Array,
    scratch: Array,
) -> int:
    """Take Kohonen's online steps. ``targets`` is None, or Y and the columns that learn it."""
    distances, pulls = scratch[0], scratch[1]
    reach, winner, last = -np.log(np.finfo(columns.dtype).eps), -1, 0
    for step in range(rows.size):
        x = X[online.fetch_ahead(X, rows, step)]
        if online.is_empty(x):
            continue
        online.measure(columns, x, metric, distances, (X[last], pulls))
        winner, last = online.first_least(distances, grid.n_units), rows[step]
        online.count_error(tally, distances[winner], metric)
        if targets is not None:
            radius = radii[step] * TARGET_RADIUS_SHARE
            _pulls(grid, GAUSSIAN, winner, radius, rates[step], reach, pulls)
            online.move_all(targets[1], targets[0][last], pulls)
        _pulls(grid, grid.kind, winner, radii[step], rates[step], reach, pulls)
        if grid.kind == MEXICAN_HAT:
            _move_within_box(columns, grid.n_units, x, pulls)
            for unit in range(grid.n_units):
                pulls[unit] = 0
    online.move_all(columns, X[last], pulls)
    return winner


@kernel
def _pull_rows(grid: Neighborhood, first: int, radius: float, out: Array) -> None:
    for row in range(len(out)):
        _pulls(grid, grid.kind, first + row, radius, 1.0, _BATCH_REACH, out[row])


def _pulls_on(grid: Neighborhood, radius: float, units: slice) -> Array:
    padded = np.empty((units.stop - units.start, grid.positions.shape[1]))
    _pull_rows(grid, units.start, radius, padded)
    return padded[:, : grid.n_units]


def spread(grid: Neighborhood, radius: float, values: Array, n_jobs: int | None) -> Array:
    """Return for each unit the sum of all units' ``values``, weighted by their pull on it."""
    block = block_rows(grid.n_units * (values.shape[1] + 32), least=32)
    return stack_blocks(
        lambda units: _pulls_on(grid, radius, units) @ values, grid.n_units, block, n_jobs
    )


def smooth(
    grid: Neighborhood, radius: float, cells: Cells, old: Array, n_jobs: int | None
) -> Array:
    """Return for each unit the mean of all rows, weighted by their winners' pull on it."""
    new = old.astype(np.float64)

    def update(units: slice) -> None:
        pulls = _pulls_on(grid, radius, units)
        sums, weights = pulls @ cells.sums, pulls @ cells.weights
        if grid.kind == MEXICAN_HAT:
            # Pulls of both signs can cancel, so step towards the mean and do not divide by them.
            strength = np.abs(pulls) @ cells.weights
            sums += (strength - weights) * new[units]
            weights = np.where(weights > 0, strength, 0)
        np.divide(sums, weights, out=new[units], where=weights > 0)

    block = block_rows(grid.n_units * (old.shape[1] + 32), least=32)
    map_blocks(update, grid.n_units, block, n_jobs)
    if grid.kind == MEXICAN_HAT:
        corners = np.concatenate([old, cells.means(old)])
        np.clip(new, corners.min(axis=0), corners.max(axis=0), out=new)
    return new.astype(old.dtype, copy=False)
