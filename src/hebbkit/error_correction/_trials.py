"""Trial fits, which settle what cannot be read from the data before a network is trained."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hebbkit import schedules
from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, aligned_zeros
from hebbkit._engine.distinct import distinct_rows
from hebbkit._engine.driver import slices
from hebbkit._engine.threads import map_blocks
from hebbkit.error_correction import _layers, _network, _optimizers
from hebbkit.error_correction._penalty import telling_sample

#: The penalties that are tried: weight decays times the number of rows.
PRECISIONS = np.geomspace(0.01, 300, 10)
# Most tables want about this one. One that is ten times off must gain this much log-likelihood.
_USUAL_PRECISION, _DOUBT = 5.0, 6.0
# A held-out loss below this many times the training loss shows no overfitting.
_OVERFIT = 1.05
_LEAST_KINDS = 20
_MOST_ROWS, _HELD_OUT_ROWS, _FOLDS = 12_000, 1000, 4
_FIRST_STEPS, _STAGE_STEPS = 750, 250
_MOST_FIRST_ROUNDS, _STILL_FALLING = 4, 0.97
# Once the held-out loss is this many times its least, a stronger penalty will not bring it back.
_HOPELESS = 1.25
# A layer this narrow often ends in a local minimum, and this few rows make another start cheap.
_NARROW, _FEW_ROWS, _MOST_STARTS = 4, 1000, 12
_SOLVED_LOSS = 0.01


class _Trial:
    """A copy of a model's network, trained by its settings on some rows."""

    def __init__(self, model: Any, parameters: Array, batch: Rows, stream: int) -> None:
        self._model, self._batch = model, batch
        self._network = model._for_kernels()._replace(parameters=parameters.copy())
        self._moments, self._n_steps = np.zeros_like(model.moments_), 0
        self._size = min(model.batch_size_, batch.n_rows)
        self._rng = random.generator(model.seed_, 4, stream)

    def train(self, n_steps: int, decay: float) -> None:
        """Take steps, at a rate that falls from the automatic one."""
        model, network, size = self._model, self._network, self._size
        first = model._auto_rate().start * min(1, size / model.batch_size_) ** 0.5
        rates = schedules.cosine(first, first / 20)(np.arange(n_steps), n_steps)
        if model.optimizer == "adam":
            rates = _optimizers.unbiased(rates, self._n_steps, float(model.momentum))
        rule = _optimizers.make_rule(
            model.optimizer, self._moments, float(model.momentum), decay, is_auto=True
        )
        epochs = np.tile(
            np.arange(self._batch.n_rows), (n_steps * size // self._batch.n_rows + 1, 1)
        )
        rows = self._rng.permuted(epochs, axis=1).ravel()
        lesson, work = model._teacher()(self._batch), _network.workspace(network, size)
        gradient = aligned_zeros(network.parameters.shape, network.parameters.dtype)
        for start, stop in slices(n_steps, size * gradient.size):
            plan = self._n_steps + start, size, rates[start:stop]
            chosen = rows[start * size : stop * size]
            _network.descend(network, lesson, chosen, plan, rule, work, gradient, np.zeros(1))
        self._n_steps += n_steps

    def loss(self, batch: Rows) -> float:
        """Return the summed loss on some rows."""
        return _layers.loss_and_gradient(self._network, self._model._teacher(), None, batch)[0]


def choose_precision(model: Any, batch: Rows) -> float:
    """Return the one of `PRECISIONS` that does best on held-out rows.

    Each fold trains one network under the weakest penalty, and goes on under each stronger one.
    The other way round, a strong penalty would have silenced units that never wake again.
    """
    count = min(_MOST_ROWS, 64 + (1 << 24) // batch.X.shape[1])
    batch = telling_sample(batch, count, has_classes=is_classifier(model))
    rest, held_out = _folds(batch, model.seed_)
    trials = [_Trial(model, model.parameters_, rows, fold) for fold, rows in enumerate(rest)]
    n_seen, n_unseen = (sum(rows.n_rows for rows in part) for part in (rest, held_out))

    def train(n_steps: int, precision: float) -> float:
        def advance(folds: slice) -> float:
            trials[folds.start].train(n_steps, float(precision / rest[folds.start].n_rows))
            return trials[folds.start].loss(held_out[folds.start])

        return sum(map_blocks(advance, len(trials), 1, model.n_jobs))

    # Until the held-out loss stops falling, the gain of more steps would pass for the penalty's.
    losses = [train(_FIRST_STEPS, PRECISIONS[0])]
    for _ in range(_MOST_FIRST_ROUNDS):
        before, losses[0] = losses[0], train(_FIRST_STEPS, PRECISIONS[0])
        if losses[0] > _STILL_FALLING * before:
            break
    else:
        return float(PRECISIONS[0])
    seen = sum(trial.loss(rows) for trial, rows in zip(trials, rest, strict=True))
    # A network that does not overfit may be on its way into a hard task, which a penalty would bar.
    usual = _USUAL_PRECISION if losses[0] / n_unseen > _OVERFIT * seen / n_seen else PRECISIONS[0]
    for precision in PRECISIONS[1:]:
        losses.append(train(_STAGE_STEPS, precision))
        if precision > usual and losses[-1] > _HOPELESS * min(losses):
            break
    surprise = np.array(losses)
    if model._output_units()[1]:
        # Squared errors are Gaussian, with the variance that they show.
        surprise = n_unseen / 2 * np.log(surprise + 1e-300)
    # Few held-out rows are weak evidence, on which a weak penalty is too often lucky.
    surprise += _DOUBT * np.log10(PRECISIONS[: len(losses)] / usual) ** 2
    return float(PRECISIONS[np.argmin(surprise)])


def _folds(batch: Rows, seed: int) -> tuple[list[Rows], list[Rows]]:
    """Return the training rows and the held-out rows of enough folds to judge by."""
    # Copies of a row stay together, or a network that learns by heart would seem to generalise.
    groups = _groups_of_copies(batch)
    folds = random.generator(seed, 5).permutation(groups.max() + 1)[groups] % _FOLDS
    count = min(_FOLDS, -(-_HELD_OUT_ROWS * _FOLDS // batch.n_rows))
    rest = [batch.take(np.flatnonzero(folds != fold)) for fold in range(count)]
    return rest, [batch.take(np.flatnonzero(folds == fold)) for fold in range(count)]


def _groups_of_copies(batch: Rows) -> Array:
    groups = distinct_rows(batch.X).groups
    # Few kinds of row are a table of categories, whose later rows will be of the same kinds.
    return groups if groups.max() >= _LEAST_KINDS else np.arange(batch.n_rows)


def choose_start(model: Any, batch: Rows) -> Array:
    """Return the first random start from which a narrow network learns its rows, else the best."""
    if min(model.layer_sizes_[1:-1], default=np.inf) > _NARROW or batch.n_rows > _FEW_ROWS:
        return model.parameters_
    batch, tried = batch.in_memory(), []
    for attempt in range(_MOST_STARTS):
        start = model._random_start(attempt)
        trial = _Trial(model, start, batch, attempt)
        trial.train(2 * _FIRST_STEPS, 0.0)
        tried.append((trial.loss(batch) / batch.n_rows, attempt, start))
        if tried[-1][0] <= _SOLVED_LOSS:
            break
    return min(tried)[2]
