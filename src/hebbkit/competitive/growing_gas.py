"""Growing neural gas: units and edges are added where the data needs them."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from hebbkit import schedules
from hebbkit._core.exposed import Exposed
from hebbkit._core.traits import ModelTraits
from hebbkit._data.domain import Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._ops import bands
from hebbkit._ops.growing_gas import Gas, Growth, grow
from hebbkit._ops.quantization import ERRORS
from hebbkit._schema import params
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.steps import Notes, Steps, Update, rate_or
from hebbkit.competitive import _codebook
from hebbkit.competitive._prototypes import Quantizer, QuantizerState

_AUTO_RATE = schedules.exponential(0.2, 0.02)


class GraphState(QuantizerState):
    """Prototypes with the errors that they have gathered, and edges with their ages."""

    errors: Annotated[Array, Tensor("float64", "units")]
    edges: Annotated[Array, Tensor("int64", "edges 2", indexes="units")]
    ages: Annotated[Array, Tensor("int64", "edges")]

    def check(self, domain: Domain) -> None:
        if len(self.weights) < 2 or (self.edges[:, 0] >= self.edges[:, 1]).any():
            raise ValueError("edges_ must join pairs of different units, the lower one first.")


def online_steps(
    state: GraphState,
    steps: Steps,
    rate: LearningRate,
    most_units: int,
    insert_every: int | str,
    max_age: int,
    neighbor_share: float,
) -> Notes:
    """For each row x in turn: ``w += rate * (x - w)`` for the winner, and less for its neighbours.

    The winner's edges age, and the one to the runner-up is made new.
    """
    interval = steps.horizon // (2 * most_units) if insert_every == "auto" else int(insert_every)
    growth = Growth(steps.first, max(1, interval), most_units, max_age, neighbor_share)
    gas = Gas(state.weights, state.errors, state.edges, state.ages)
    gas, winner = grow(gas, _codebook.present(state, steps, rate), growth)
    state.weights, state.errors, state.edges, state.ages = gas
    return {"winner": winner}


@dataclass(eq=False, repr=False)
class GrowingNeuralGas(Quantizer[GraphState]):
    """A graph that grows from two units until it takes the shape of the data (Fritzke, 1995).

    Each row moves its nearest unit and, a little, that unit's neighbours, and joins the two nearest
    units by an edge. Edges that are not renewed expire, and units without edges go with them. At
    intervals a new unit is put where the error is largest.

    Parameters
    ----------
    n_units : int
        The most units. With too few, an edge can bridge the gap between two groups.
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

    References
    ----------
    Fritzke (1995). A growing neural gas network learns topologies. *Advances in Neural Information
    Processing Systems* 7, 625-632.

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((400, 2)) + np.repeat([[0], [5]], 200, axis=0)
    >>> gas = GrowingNeuralGas(20, random_state=0).fit(rows)
    >>> len(set(gas.components()[gas.predict(rows)]))
    2
    """

    n_units: int = 50
    _: KW_ONLY
    insert_every: int | str = "auto"
    max_age: int = 50
    neighbor_share: float = 0.02
    learning_rate: LearningRate = "auto"
    n_epochs: int | str = "auto"
    init: str | ArrayLike = "sample"
    metric: str = "euclidean"
    shuffle: bool = True
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool = False

    _state_type = GraphState
    _traits = ModelTraits(weights="prototypes", topology="graph", fills_gaps="impute")
    _params = {
        "n_units": params.integer(2),
        "insert_every": params.AUTO | params.integer(1),
        "max_age": params.integer(1),
        "neighbor_share": params.number(0, 1),
        "init": params.one_of("k-means++", "sample") | params.ARRAY,
    }

    edges_ = Exposed[Array]()
    ages_ = Exposed[Array]()

    def graph(self) -> scipy.sparse.csr_array:
        """Show which units are joined.

        Returns
        -------
        sparse array of shape (units, units)
            The symmetric adjacency matrix.
        """
        edges, n_units = self._state.edges, len(self._state.weights)
        ends = np.concatenate([edges, edges[:, ::-1]]).T
        return scipy.sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (n_units, n_units))

    def components(self) -> Array:
        """Find the connected parts of the graph.

        Returns
        -------
        array of shape (units,)
            The number of each unit's part.
        """
        return connected_components(self.graph(), directed=False)[1]

    def _start(self, rows: Rows, run: Run) -> GraphState:
        codebook, edges = self._start_codebook(rows, run, 2), np.array([[0, 1]])
        return GraphState(
            **vars(codebook), errors=np.zeros(2), edges=edges, ages=np.zeros(1, np.int64)
        )

    def _train(self, state: GraphState, rows: Rows, run: Run) -> None:
        n_units = int(self.n_units)
        rule = functools.partial(
            online_steps,
            rate=rate_or(_AUTO_RATE, self.learning_rate),
            most_units=n_units,
            insert_every=self.insert_every,
            max_age=int(self.max_age),
            neighbor_share=float(self.neighbor_share),
        )
        update = Update(rule, work=n_units * (rows.n_features + 32), totals=ERRORS)
        n_epochs = _codebook.epochs_for(400 * n_units, rows)
        self._run_rule(state, rows, run, update, stream_steps=200 * n_units, auto_epochs=n_epochs)

    def _restart(self, state: GraphState) -> bands.Restart | None:
        # A unit that never wins keeps its edges, and so its place in a full graph.
        is_auto = isinstance(self.learning_rate, str) and isinstance(self.init, str)
        return bands.Restart(0.5, after_shift=False) if is_auto else None
