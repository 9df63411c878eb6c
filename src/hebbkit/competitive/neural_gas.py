"""Neural gas: every unit learns, by its rank in distance."""

from typing import Any

import numpy as np

from hebbkit import schedules
from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.learner import LearningRate
from hebbkit._base.state import Tensor
from hebbkit._engine import online, simd, vector_math
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit.competitive._quantizer import Quantizer

# Up to this many units, counting the nearer ones takes fewer instructions than sorting.
_MOST_COUNTED = 128


@inline
def _rank_by_counting(distances: Array, n_units: int, ranks: Array) -> None:
    width = simd.lanes(distances, 1)
    for first in range(0, n_units, width):
        own = simd.load(distances, first, width)
        nearer = tied = simd.zeros(distances, width)
        units = simd.lane_numbers(own) + first
        for other in range(n_units):
            nearer += simd.select(own > distances[other], simd.splat(1, own), 0)
            tied += simd.select((own == distances[other]) & (units > other), simd.splat(1, own), 0)
        simd.store(ranks, first, nearer + tied)


@inline
def _rank_in_buckets(
    distances: Array, n_units: int, most: float, ranks: Array, room: Array
) -> None:
    """Rank in linear time. Units beyond the rank ``most`` get some rank that is beyond it too."""
    buckets, ends, members = room[0], room[1], room[2]
    # The bits of a positive float grow with its logarithm, so one far unit cannot crowd the rest.
    low, high = 1 << 31, 0
    for unit in range(n_units):
        buckets[unit] = bits = int(np.float32(distances[unit]).view(np.int32))
        low, high = min(low, bits if bits > 0 else low), max(high, bits)
        ends[unit] = 0
    scale = (n_units - 1) / max(high - low, 1)
    for unit in range(n_units):
        buckets[unit] = int(max(buckets[unit] - low, 0) * scale)
        ends[buckets[unit]] += 1
    total = 0
    for bucket in range(n_units):
        total, ends[bucket] = total + ends[bucket], total
    for unit in range(n_units):
        members[ends[buckets[unit]]] = unit
        ends[buckets[unit]] += 1
    for unit in range(n_units):
        rank = start = ends[buckets[unit] - 1] if buckets[unit] else 0
        if start <= most:
            own = distances[unit]
            for place in range(start, ends[buckets[unit]]):
                other = members[place]
                rank += (distances[other] < own) | ((distances[other] == own) & (other < unit))
        ranks[unit] = rank


@lean_kernel
def _diffuse(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    columns: Array,
    n_units: int,
    radii: Array,
    revival: tuple[Array, int, int],
    tally: Array,
    scratch: Array,
    room: Array,
) -> int:
    width, winner = simd.lanes(columns, 1), -1
    distances, pulls = scratch[0], scratch[1]
    # Beyond this many radii a pull is lost in rounding.
    reach = -np.log(np.finfo(columns.dtype).eps)
    for step in range(rows.size):
        x = X[online.fetch_ahead(X, rows, step)]
        if online.is_empty(x):
            continue
        online.measure(columns, x, metric, distances)
        if n_units <= _MOST_COUNTED:
            _rank_by_counting(distances, n_units, pulls)
        else:
            _rank_in_buckets(distances, n_units, reach * radii[step], pulls, room)
        for first in range(0, columns.shape[1], width):
            depth = simd.load(pulls, first, width) / radii[step]
            units = simd.lane_numbers(depth) + first
            pull = vector_math.exp(0 - depth) * rates[step]
            simd.store(pulls, first, simd.select((depth < reach) & (units < n_units), pull, 0))
        winner = online.first_least(distances, n_units)
        online.count_error(tally, distances[winner], metric)
        online.move_all(columns, x, pulls)
        is_new = rates[step] > online.LEAST_RATE and distances[winner] > 0
        online.revive(columns, revival, step, winner, x, is_new)
    return winner


class NeuralGas(Quantizer):
    r"""Prototypes that all move towards each row, by rank (Martinetz and Schulten, 1991).

    .. math:: \Delta w = \eta \, e^{-k / \lambda} \, (x - w)

    k is the unit's rank in distance, from 0. As :math:`\lambda` shrinks the units settle like a
    cooling gas, and the result depends little on where they started.

    Parameters
    ----------
    n_units : int
    radius, final_radius : "auto" or float
        :math:`\lambda` falls exponentially from one to the other. "auto" is a quarter of the units.
    n_epochs : "auto" or int
        "auto" gives at least 400 steps a unit.
    learning_rate, init, metric, shuffle, random_state, n_jobs, verbose
        As in `VectorQuantizer`.

    Examples
    --------
    >>> gas = NeuralGas(2, random_state=0).fit([[0.0], [0.2], [10.0], [10.2]])
    >>> gas.quantize([[1.0], [9.0]]).round().ravel()
    array([ 0., 10.])
    """

    _params = {
        "radius": params.AUTO | params.number(above=0),
        "final_radius": params.number(above=0),
        "init": params.one_of("k-means++", "sample") | params.ARRAY,
    }
    _state = {"won_at_": Tensor("int64", "units", in_place=True)}

    def __init__(
        self,
        n_units: int = 8,
        *,
        radius: float | str = "auto",
        final_radius: float = 0.05,
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        init: Any = "sample",
        metric: str = "euclidean",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_units = n_units
        self.radius = radius
        self.final_radius = final_radius
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.init = init
        self.metric = metric
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _initialise(self, batch: Batch) -> None:
        self._start_at(batch, int(self.n_units))
        self.won_at_ = np.zeros(len(self.weights_), np.int64)

    def _auto_epochs(self, batch: Batch) -> int:
        return self._epochs_for(400 * len(self.weights_), batch)

    def _stream_horizon(self) -> int:
        return 200 * len(self.weights_)

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.exponential(0.5, 0.01)

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        n_units, columns = len(self.weights_), online.to_columns(self.weights_)
        radius = n_units / 4 if self.radius == "auto" else float(self.radius)
        cooling = schedules.exponential(radius, self.final_radius)
        radii = self._scheduled(cooling, stop - start, "radius")
        steps = self._steps(batch, start, stop)
        revival = self.won_at_, self.n_steps_, self._patience(batch)
        batch.notes["winner"] = _diffuse(
            *steps,
            columns,
            n_units,
            radii,
            revival,
            batch.tally,
            online.scratch(columns),
            np.empty((3, n_units), np.int64),
        )
        self.weights_ = online.from_columns(columns, n_units)
