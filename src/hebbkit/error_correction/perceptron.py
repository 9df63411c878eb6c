"""Rosenblatt's perceptron, with averaging and a pocket."""

import functools
from typing import Any, ClassVar

import numpy as np

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._base.learner import LearningRate
from hebbkit._schema.record import Tensor
from hebbkit._engine.arrays import Array
from hebbkit._engine.threads import block_rows
from hebbkit.error_correction._linear import (
    MOST_AUTO_EPOCHS,
    LinearClassifier,
    choose_classes,
)
from hebbkit.error_correction._linear_kernels import ALGORITHMS, perceptron_steps, write_nets
from hebbkit.schedules import Schedule, constant

_ALGORITHM = params.one_of(*ALGORITHMS)
# The lead that the averaged perceptron asks of a row by default, for each input.
_MARGIN = 3.0
# A stream's average and pocket halve their past every so many steps, or more for many weights.
_MEMORY = 2000


class Perceptron(LinearClassifier):
    r"""Threshold units that learn from their mistakes only (Rosenblatt, 1958).

    .. math:: \Delta w = \eta \, t \, x \quad \text{if} \quad t \, (w \cdot x + b) \le 0

    The target t is -1 or +1, and the bias is a weight on the input 1. With more than two classes,
    a mistake adds the row to the unit of its class and takes it from the strongest rival. ``fit``
    stops after an epoch without corrections, and then every algorithm gives that epoch's weights.

    Parameters
    ----------
    algorithm
        "averaged" predicts with the mean of the weights over all steps (Freund and Schapire, 1999),
        "plain" with the last, and "pocket" with the best that it has met (Gallant, 1990).
    learning_rate
        "auto" learns on standardised columns. There "averaged" also corrects rows that lead by too
        small a margin. A number or schedule applies the rule to raw inputs.
    n_epochs
        The most passes that ``fit`` makes. "auto" is 10 to 1,000, fewer for more rows.
    init
        "zeros", or weights of shape (units, inputs), optionally with the bias as a last column.
    class_weight : None, "balanced" or dict
        Multiplies ``sample_weight``.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1]
    >>> model = Perceptron("plain", learning_rate=1, shuffle=False).fit(X, y)
    >>> model.weights_, model.bias_, model.history_["mistakes"]
    (array([[1., 1.]]), array([-1.]), array([3., 0.]))
    """

    _params: ClassVar[Any] = {"algorithm": _ALGORITHM}
    _state: ClassVar[Any] = {
        "algorithm_": _ALGORITHM,
        # The pocket, or the sum of each change times its step.
        "kept_weights_": Tensor("float64", "units inputs", in_place=True),
        # The current and the longest run of right answers.
        "runs_": Tensor("int64", "2", in_place=True),
        # The steps that the average and the pocket stand for.
        "kept_steps_": params.integer(0),
    }
    _history_columns = ("error", "mistakes", "corrections")

    def __init__(
        self,
        algorithm: str = "averaged",
        *,
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        init: Any = "zeros",
        class_weight: Any = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.algorithm = algorithm
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.init = init
        self.class_weight = class_weight
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if not reset:
            self._require_unchanged("algorithm")
        return super()._check_batch(X, y, reset=reset, **options)

    def _initialise(self, batch: Rows) -> None:
        super()._initialise(batch)
        self.algorithm_, self.runs_ = self.algorithm, np.zeros(2, np.int64)
        self.kept_weights_ = self.inner_weights_ * (self.algorithm == "pocket")
        self.kept_steps_ = 0

    def _learned_weights(self) -> list[Array]:
        return [self.inner_weights_, self.kept_weights_]

    def _auto_epochs(self, batch: Rows) -> int:
        n_steps = 1e9 / (self.inner_weights_.size + 200)
        return int(np.clip(n_steps / batch.n_rows, 10, MOST_AUTO_EPOCHS))

    def _auto_rate(self) -> Schedule:
        return constant(1.0)

    def _start_epoch(self, batch: Rows) -> None:
        self.runs_[1] = 0
        if self.algorithm_ == "pocket" and self.n_steps_ and "best" not in self._ready_memo:
            # A checkpoint has the best weights, but not their error.
            self._ratchet(batch, self.kept_weights_)

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        rows, rates = batch.order[start:stop], self._rates(stop - start)
        if batch.sample_weight is not None:
            rates = rates * (batch.sample_weight[rows] / self.mean_weight_)
        memory = _MEMORY + 4 * self.inner_weights_.size
        while len(rows):
            count = len(rows)
            if batch.is_stream:
                if self.kept_steps_ >= 2 * memory:
                    self._forget(memory)
                count = min(count, 2 * memory - self.kept_steps_)
            self._correct(batch, rows[:count], rates[:count])
            rows, rates = rows[count:], rates[count:]

    def _forget(self, n_steps: int) -> None:
        """Let all the past count as ``n_steps``, so that the answer follows drifting data."""
        if self.algorithm_ == "averaged":
            self.kept_weights_ *= n_steps / self.kept_steps_
        self.runs_[1] //= 2
        self.kept_steps_ = n_steps

    def _correct(self, batch: Rows, rows: Array, rates: Array) -> None:
        weights, x = self._working_arrays(len(rows))
        nets = np.empty(len(weights))
        has_margin = self.is_auto_ and self.algorithm_ == "averaged"
        answer = perceptron_steps(
            batch.X,
            batch.y,
            rows,
            rates,
            self.frame_,
            weights,
            self.kept_weights_,
            self.runs_,
            ALGORITHMS[self.algorithm_],
            self.kept_steps_,
            _MARGIN * np.count_nonzero(~self.is_flat_) if has_margin else 0.0,
            x,
            nets,
            batch.tally,
        )
        self._keep_weights(weights)
        self.kept_steps_ += len(rows)
        label = batch.y[rows[-1]]
        # A lone class has no name for the other answer.
        names = self.classes_ if len(self.classes_) > 1 else (-1, 1)
        target, output = names[label], names[answer]
        batch.notes.update(input=batch.X[rows[-1]], target=target, net=nets)
        batch.notes.update(mistake=int(answer != label and rates[-1] > 0), output=output)

    def _ratchet(self, batch: Rows, *candidates: Array) -> None:
        """Pocket whichever errs least: the best so far, the longest run, or the last weights."""
        best = self._ready_memo.get("best", (np.inf, None))
        for weights in candidates:
            self._publish(weights)
            self._prepare()
            count = functools.partial(_weigh_mistakes, self._ready)
            (error,) = batch.total(count, block_rows(weights.size), self.n_jobs)
            if error < best[0]:
                best = error, weights.copy()
        self._ready_memo["best"], self.kept_weights_ = best, best[1].copy()

    def _snapshot(self) -> dict[str, Any]:
        if self.algorithm_ == "plain":
            return super()._snapshot()
        weights = self.inner_weights_[:, :-1] * self.frame_[1]
        bias = self.inner_weights_[:, -1] - weights @ self.frame_[0]
        return super()._snapshot() | {"running_weights": weights, "running_bias": bias}

    def _end_epoch(self, batch: Rows) -> tuple[float, ...]:
        n_mistakes, n_corrections = batch.tally[:2]
        if not n_corrections:
            # An average or an older pocket need not separate the rows, and these weights do.
            self.kept_weights_ = self.inner_weights_ * (self.algorithm_ == "pocket")
        elif self.algorithm_ == "pocket":
            self._ratchet(batch, self.kept_weights_, self.inner_weights_)
        return n_mistakes / batch.n_rows, n_mistakes, n_corrections

    def _has_converged(self) -> bool:
        return bool(self.history_["corrections"][-1] == 0)

    def _finish(self, batch: Rows) -> None:
        weights: Array = self.kept_weights_ if self.algorithm_ == "pocket" else self.inner_weights_
        if self.algorithm_ == "averaged":
            weights = weights - self.kept_weights_ / max(self.kept_steps_, 1)
        self._publish(weights)


def _weigh_mistakes(weights: Array, block: Rows) -> tuple[float]:
    nets = np.empty((len(weights), block.n_rows))
    write_nets(block.X, weights, nets)
    return (float(block.weights @ (choose_classes(nets) != block.y)),)
