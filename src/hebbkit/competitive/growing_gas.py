"""Growing neural gas: units and edges are added where the data needs them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from hebbkit import schedules
from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.learner import LearningRate
from hebbkit._base.state import Tensor
from hebbkit._base.traits import Traits
from hebbkit._engine import online
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit.competitive._quantizer import Quantizer

# Ages are kept one higher, so that a new matrix of them needs no filling.
_NO_EDGE, _NEW_EDGE = 0, 1
# Errors fade by the factor e over this many insertions.
_ERROR_MEMORY = 10


class _Growth(NamedTuple):
    first_step: int
    interval: int
    most_units: int
    max_age: int
    neighbour_share: float


class _Graph(NamedTuple):
    ages: Array
    degrees: Array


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


@lean_kernel
def _grow(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    gas: tuple[Array, _Graph, Array],
    n_units: int,
    growth: _Growth,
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


class GrowingNeuralGas(Quantizer):
    """A graph that grows from two units until it takes the shape of the data (Fritzke, 1995).

    Each row moves its nearest unit and, a little, that unit's neighbours, and joins the two nearest
    units by an edge. Edges that are not renewed expire, and units without edges go with them. At
    intervals a new unit is put where the error is largest.

    Parameters
    ----------
    n_units : int
        The most units.
    insert_every : "auto" or int
        Steps between insertions. "auto" ends the growth halfway through training.
    max_age : int
        How many of a unit's wins an edge of it outlasts without being renewed.
    neighbor_share : float
        The neighbours' rate, as a share of the winner's.
    n_epochs : "auto" or int
        "auto" gives at least 400 steps a unit.
    init : {"k-means++", "sample"} or array of shape (2, features)
    learning_rate, metric, shuffle, random_state, n_jobs, verbose
        As in `VectorQuantizer`.

    Attributes
    ----------
    weights_ : array of shape (units, features)
    edges_ : array of shape (edges, 2)
        The pairs of units that are joined, with their ``ages_``.

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((400, 2)) + np.repeat([[0], [5]], 200, axis=0)
    >>> gas = GrowingNeuralGas(20, random_state=0).fit(rows)
    >>> len(set(gas.components()[gas.predict(rows)]))
    2
    """

    _traits = Traits(weights="prototypes", topology="graph", fills_gaps="impute")
    _params = {
        "n_units": params.integer(2),
        "insert_every": params.AUTO | params.integer(1),
        "max_age": params.integer(1),
        "neighbor_share": params.number(0, 1),
        "init": params.one_of("k-means++", "sample") | params.ARRAY,
    }
    _state = {
        "edges_": Tensor("int64", "edges 2", indexes="units"),
        "ages_": Tensor("int64", "edges"),
        "errors_": Tensor("float64", "units"),
    }

    def __init__(
        self,
        n_units: int = 50,
        *,
        insert_every: int | str = "auto",
        max_age: int = 50,
        neighbor_share: float = 0.02,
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
        self.insert_every = insert_every
        self.max_age = max_age
        self.neighbor_share = neighbor_share
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.init = init
        self.metric = metric
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def graph(self) -> Any:
        """Return the symmetric adjacency matrix of the units, as a SciPy sparse array."""
        self._require_fitted()
        ends = np.concatenate([self.edges_, self.edges_[:, ::-1]]).T
        return scipy.sparse.csr_array(
            (np.ones(ends.shape[1]), tuple(ends)), (len(self.weights_),) * 2
        )

    def components(self) -> Array:
        """Return for each unit the number of its connected part of the graph."""
        return connected_components(self.graph(), directed=False)[1]

    def _initialise(self, batch: Batch) -> None:
        self._start_at(batch, 2)
        self.edges_, self.ages_ = np.array([[0, 1]]), np.zeros(1, np.int64)
        self.errors_ = np.zeros(2)

    def _outdating_share(self) -> float | None:
        # A unit that never wins keeps its edges, and so its place in a full graph.
        return 0.5 if isinstance(self.learning_rate, str) and isinstance(self.init, str) else None

    def _auto_epochs(self, batch: Batch) -> int:
        return self._epochs_for(400 * int(self.n_units), batch)

    def _stream_horizon(self) -> int:
        return 200 * int(self.n_units)

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.exponential(0.2, 0.02)

    def _step_work(self, batch: Batch) -> float:
        return self.n_units * (self.n_features_in_ + 32)

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        n_units, most = len(self.weights_), int(self.n_units)
        interval = self.horizon_ // (2 * most) if self.insert_every == "auto" else self.insert_every
        interval = max(1, int(interval))
        room = max(n_units, min(most, n_units + (stop - start) // interval + 1))
        require_memory(5.0 * room**2, f"The edges among {room:,} units")
        weights, errors = np.zeros((room, self.n_features_in_), self.weights_.dtype), np.zeros(room)
        weights[:n_units], errors[:n_units] = self.weights_, self.errors_
        ages = np.zeros((room, room), np.int32)
        ages[*self.edges_.T] = ages[*self.edges_.T[::-1]] = self.ages_ + _NEW_EDGE
        graph = _Graph(ages, np.bincount(self.edges_.ravel(), minlength=room))
        columns = online.to_columns(weights)
        growth = _Growth(
            self.n_steps_, interval, most, int(self.max_age), float(self.neighbor_share)
        )
        steps, gas = self._steps(batch, start, stop), (columns, graph, errors)
        n_units, batch.notes["winner"] = _grow(
            *steps, gas, n_units, growth, batch.tally, online.scratch(columns)
        )
        self.weights_, self.errors_ = online.from_columns(columns, n_units), errors[:n_units]
        ends = np.column_stack(np.divmod(np.flatnonzero(ages != _NO_EDGE), room))
        self.edges_ = ends[ends[:, 0] < ends[:, 1]]
        self.ages_ = ages[*self.edges_.T].astype(np.int64) - _NEW_EDGE

    def _check_consistency(self) -> None:
        if len(self.weights_) < 2 or (self.edges_[:, 0] >= self.edges_[:, 1]).any():
            raise ValueError("edges_ must join pairs of different units, the lower one first.")
