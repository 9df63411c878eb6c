"""First tours, from a Hopfield-Tank network and from a ring of Kohonen units."""

import numpy as np
import scipy.sparse
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment
from sklearn.utils.extmath import randomized_svd

from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.nearest import Nearest
from hebbkit._engine.replicas import LANES
from hebbkit._engine.threads import stop_if_cancelled
from hebbkit.competitive.som import SOM
from hebbkit.optimize.solvers import solve_qubo

_HOPFIELD_SWEEPS = 300
# In units of the mean distance from a city to the others.
_PENALTY, _TEMPERATURES = 1.0, (1.0, 0.05)
_MOST_AXES, _MOST_LANDMARKS = 8, 200
_MOST_FIRST_UNITS, _UNITS_PER_CITY, _ROWS_PER_UNIT, _STEPS_PER_UNIT = 256, 2, 4, 40
_GROWTH_RADII = (3.0, 2.2, 1.6, 1.2, 0.9, 0.6)


def hopfield_tank(distances: Array, seed: int) -> Array:
    """Relax a network with a unit for each city at each stop (Hopfield and Tank, 1985).

    City 0 is held at the first stop. The shortest tour among a group of replicas is returned.
    """
    count = len(distances) - 1
    require_memory(250.0 * count**3, f"A Hopfield network for {count + 1:,} cities", "Use 'som'.")
    costs = distances / (distances.sum() / (count * (count + 1)) or 1.0)
    same, following = scipy.sparse.eye_array(count), scipy.sparse.eye_array(count, k=1)
    # (sum - 1)^2 for each city's units and each stop's, less its constant.
    just_one = np.ones((count, count)) - 2 * np.eye(count)
    ends = np.isin(np.arange(count), (0, count - 1))
    energy = (
        _PENALTY * (scipy.sparse.kron(same, just_one) + scipy.sparse.kron(just_one, same))
        + scipy.sparse.kron(costs[1:, 1:], following)
        + scipy.sparse.diags_array(np.outer(costs[0, 1:], ends).ravel())
    )
    states = solve_qubo(
        energy,
        method="mean_field",
        n_reads=LANES,
        n_sweeps=_HOPFIELD_SWEEPS,
        temperatures=_TEMPERATURES,
        random_state=seed,
        n_jobs=1,
    ).states.reshape(-1, count, count)
    # The tour that agrees with most units: the state itself, if it is a valid one.
    stops = [linear_sum_assignment(state.T, maximize=True)[1] for state in states]
    tours = np.pad(np.array(stops) + 1, ((0, 0), (1, 0)))
    return tours[distances[tours, np.roll(tours, -1, axis=1)].sum(axis=1).argmin()]


def embed(distances: Array) -> Array:
    """Return points about this far apart, by landmark scaling (de Silva and Tenenbaum, 2004)."""
    landmarks = random.generator(0).permutation(len(distances))[:_MOST_LANDMARKS]
    squares = (distances[:, landmarks] / (distances.max() or 1.0)) ** 2
    squares -= squares[landmarks].mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    variances, axes = (part[..., -_MOST_AXES:] for part in np.linalg.eigh(-squares[landmarks] / 2))
    return -squares @ axes / (2 * np.sqrt(np.maximum(variances, 1e-9)))


def flatten(points: Array) -> Array:
    """Return the points centred, within -1 and 1, and in few enough axes for a quick ring."""
    points = points - points.mean(axis=0)
    points /= np.abs(points).max() or 1.0
    if points.shape[1] > _MOST_AXES:
        points = points @ randomized_svd(points, min(_MOST_AXES, len(points)), random_state=0)[2].T
    return points


def kohonen_ring(points: Array, seed: int) -> Array:
    """Return the cities in the order of their places on a self-organising ring."""
    points = points[shuffled := random.generator(seed).permutation(len(points))]
    n_units = _UNITS_PER_CITY * len(points)
    while n_units > _MOST_FIRST_UNITS:
        n_units = (n_units + 1) // 2
    sample = points[: _ROWS_PER_UNIT * n_units]
    ring = SOM(
        n_units,
        topology="torus",
        algorithm="online",
        radius=n_units / 8,
        final_radius=0.5,
        learning_rate=0.5,
        n_epochs=_STEPS_PER_UNIT * n_units // len(sample),
        random_state=seed,
        n_jobs=1,
    )
    units = ring.fit(sample).weights_
    while len(units) < _UNITS_PER_CITY * len(points):
        units = _double(units, points[: 2 * _ROWS_PER_UNIT * len(units)])
    winners = Nearest(units).search(points)[1][:, 0]
    tangents = np.roll(units, -1, axis=0) - np.roll(units, 1, axis=0)
    return shuffled[np.lexsort((np.vecdot(points, tangents[winners]), winners))]


def _double(units: Array, points: Array) -> Array:
    """Put a unit between each two, and settle the longer ring by the batch rule.

    On a ring with a short radius that rule is a convolution, so its cost grows with the units and
    not, as in a general map, with their square.
    """
    halfway = (units + np.roll(units, -1, axis=0)) / 2
    units = np.stack([units, halfway], axis=1).reshape(-1, units.shape[1])
    for radius in _GROWTH_RADII:
        stop_if_cancelled()
        winners = Nearest(units).search(points)[1][:, 0]
        columns = *points.T, None
        sums = np.column_stack([np.bincount(winners, column, len(units)) for column in columns])
        sums = gaussian_filter1d(sums, radius, axis=0, mode="wrap")
        np.divide(sums[:, :-1], sums[:, -1:], out=units, where=sums[:, -1:] > 0)
    return units
