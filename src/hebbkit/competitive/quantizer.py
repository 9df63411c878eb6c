"""Vector quantization: only the winner learns."""

from typing import Any

import numpy as np

from hebbkit import schedules
from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.learner import LearningRate
from hebbkit._base.state import Tensor
from hebbkit._engine import online
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import lean_kernel
from hebbkit.competitive import _seeding
from hebbkit.competitive._cells import gather
from hebbkit.competitive._quantizer import Quantizer, unused_in_batches

_MOST_BATCH_EPOCHS = 100
# Batch learning ends once an epoch lowers the squared error by less than this share.
_TOLERANCE = 1e-4
_MOST_STARTS = 10
# Rows times weights, summed over all starts.
_START_BUDGET = 1 << 23


@lean_kernel
def _compete(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    columns: Array,
    n_units: int,
    wins: Array,
    revival: tuple[Array, int, int],
    tally: Array,
    scratch: Array,
) -> int:
    """With a conscience ``wins`` has a count for each unit, and else it is empty."""
    winner = -1
    distances, scores = scratch[0], scratch[1]
    for step in range(rows.size):
        x = X[online.fetch_ahead(X, rows, step)]
        if online.is_empty(x):
            continue
        online.measure(columns, x, metric, distances)
        for unit in range(wins.size):
            scores[unit] = online.length(distances[unit], metric) * (1 + wins[unit])
        winner = online.first_least(scores if wins.size else distances, n_units)
        if wins.size:
            wins[winner] += 1
        online.count_error(tally, distances[winner], metric)
        online.move_one(columns, winner, x, rates[step])
        is_new = rates[step] > online.LEAST_RATE and distances[winner] > 0
        online.revive(columns, revival, step, winner, x, is_new)
    return winner


class VectorQuantizer(Quantizer):
    r"""Prototypes that compete for each row, so that together they stand for the data.

    .. math:: \Delta w = \eta \, (x - w) \quad \text{for the nearest unit only}

    Parameters
    ----------
    n_units : int
    algorithm : {"auto", "batch", "online"}
        "batch" moves each unit to the mean of its rows once an epoch, which is k-means, and a unit
        without rows to the row that is worst served. "auto" is "batch"
        unless ``learning_rate`` or ``conscience`` is set. ``partial_fit`` is always online.
    conscience : bool
        Multiply each unit's distance by how often it has won, so that none stays dead and all win
        about equally often (Ahalt et al., 1990). It acts in training only.
    learning_rate : "auto", float, schedule or function of the step
    n_epochs : "auto" or int
        "auto" runs batch learning until it settles, and online learning for 200 steps a unit.
    init : {"k-means++", "sample"} or array of shape (units, features)
        With "k-means++", ``fit`` takes the best of up to ten starts; fewer for a large codebook.
    metric : {"euclidean", "manhattan", "cosine"}
        Chooses the winner.
    shuffle, random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_ : array of shape (units, features)
    labels_ : the unit of each row given to ``fit``
    history_ : the mean distance to the winner, ``history_["error"]``, in each epoch

    Examples
    --------
    >>> model = VectorQuantizer(2, random_state=0).fit([[0.0], [1.0], [10.0], [12.0]])
    >>> model.quantize([[2.0], [9.0]]).ravel()
    array([ 0.5, 11. ])
    """

    _params = {
        "algorithm": params.one_of("auto", "batch", "online"),
        "conscience": params.FLAG,
        "init": params.one_of("k-means++", "sample") | params.ARRAY,
    }
    _state = {
        "wins_": Tensor("int64", "units", in_place=True),
        "won_at_": Tensor("int64", "units", in_place=True),
    }

    def __init__(
        self,
        n_units: int = 8,
        *,
        algorithm: str = "auto",
        conscience: bool = False,
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        init: Any = "k-means++",
        metric: str = "euclidean",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_units = n_units
        self.algorithm = algorithm
        self.conscience = conscience
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.init = init
        self.metric = metric
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        if self.conscience and self.algorithm == "batch":
            raise ValueError("conscience=True needs algorithm='online'.")

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return unused_in_batches(self, partial=partial)

    def _visits_rows(self) -> bool:
        if self.algorithm == "auto":
            return self.conscience or self.learning_rate != "auto"
        return self.algorithm == "online"

    def _initialise(self, batch: Batch) -> None:
        self._start_at(batch, int(self.n_units))
        self.wins_, self.won_at_ = np.zeros((2, len(self.weights_)), np.int64)

    def _run_epochs(self, batch: Batch, n_epochs: int) -> None:
        # One start often misses a small cluster. A stream restarts too often to afford more.
        count = len(self.weights_)
        sample = batch.sample(max(4000, 20 * count), self.seed_)
        n_starts = min(_MOST_STARTS, _START_BUDGET // (sample.n_rows * self.weights_.size))
        if n_starts > 1 and isinstance(self.init, str) and self.init == "k-means++":
            best = _seeding.best_prototypes(sample, count, self.seed_, n_starts, 3)
            self.weights_ = best.astype(self.weights_.dtype)
        super()._run_epochs(batch, n_epochs)

    def _auto_epochs(self, batch: Batch) -> int:
        if self._visits_rows():
            return self._epochs_for(self._stream_horizon(), batch)
        return _MOST_BATCH_EPOCHS

    def _stream_horizon(self) -> int:
        return 200 * len(self.weights_)

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.exponential(0.3, 0.01)

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        if batch.order is None:
            cells = gather(batch, self.weights_, self.metric_, self.n_jobs)
            self.weights_ = cells.means(self.weights_).astype(self.weights_.dtype)
            if (dead := np.flatnonzero(cells.hits == 0)).size:
                seed = self.seed_ + self.n_steps_
                rows = _seeding.stray_rows(batch, self.weights_, self.metric_, dead.size, seed)
                self.weights_[dead[: len(rows)]] = rows
            batch.tally[:3] = cells.hits.sum(), *cells.errors
            return
        columns = online.to_columns(self.weights_)
        wins = self.wins_ if self.conscience else self.wins_[:0]
        steps = self._steps(batch, start, stop)
        revival = self.won_at_, self.n_steps_, self._patience(batch)
        batch.notes["winner"] = _compete(
            *steps, columns, len(self.weights_), wins, revival, batch.tally, online.scratch(columns)
        )
        self.weights_ = online.from_columns(columns, len(self.weights_))

    def _has_converged(self) -> bool:
        errors = self.history_["squared_error"]
        if self._visits_rows() or self.n_epochs != "auto" or len(errors) < 2:
            return False
        return bool(abs(errors[-2] - errors[-1]) <= _TOLERANCE * errors[-1])
