"""Trial fits, which settle what cannot be read from the data before a network is trained."""

import copy
from typing import Any

import numpy as np

from hebbkit._base.batch import Batch, sample_rows
from hebbkit._base.learner import Learner
from hebbkit._engine.threads import map_blocks

# Decay smooths noisy data, but would keep a hard, clean task from ever being learned. So its factor
# has a low limit, unless a trial shows the high one to be as good.
HIGH_LIMIT, LOW_LIMIT = 0.05, 3e-4
_LIMIT_ROWS = range(50, 10_000)
# Squared errors on held-out rows differ by this factor through chance alone.
_CHANCE = 1.1
# A layer this narrow often ends in a local minimum, and this few rows make another start cheap.
_NARROW, _FEW_ROWS, _MOST_STARTS = 4, 1000, 12
_SOLVED_LOSS = 0.01


def hold_out(batch: Batch, count: int, seed: int) -> tuple[Batch, Batch]:
    """Return the other rows, and ``count`` random ones."""
    rows = sample_rows(batch.n_rows, count, seed)
    return batch.take(np.delete(np.arange(batch.n_rows), rows)), batch.take(rows)


def _trained(model: Any, batch: Batch, **settings: Any) -> Any:
    trial = copy.copy(model)
    vars(trial).update(settings, verbose=False)
    Learner._train(trial, batch, is_fresh=True, partial=False)
    return trial


def choose_limit(model: Any, batch: Batch) -> float:
    """Train a network with each limit on the decay, and see which does better on other rows."""
    if batch.n_rows in _LIMIT_ROWS and batch.sample_weight is not None:
        batch = batch.take(np.flatnonzero(batch.sample_weight))
    if batch.n_rows not in _LIMIT_ROWS:
        return LOW_LIMIT
    rest, held_out = hold_out(batch, batch.n_rows // 4, model.seed_)

    def try_out(which: slice) -> Any:
        limit = (HIGH_LIMIT, LOW_LIMIT)[which.start]
        return _trained(model, rest, _decay_limit=limit)._held_out_cost(held_out)

    high, low = map_blocks(try_out, 2, 1, model.n_jobs)
    margin = 1 if batch.y.ndim == 1 else _CHANCE
    return HIGH_LIMIT if high <= margin * low else LOW_LIMIT


def choose_start(model: Any, batch: Batch) -> int:
    """Return the first random start from which a narrow network learns its rows, else the best."""
    is_narrow = any(size <= _NARROW for size in np.ravel(model.hidden))
    if not (is_narrow and isinstance(model.init, str) and batch.n_rows <= _FEW_ROWS):
        return 0
    losses: list[float] = []
    while len(losses) < _MOST_STARTS and min(losses, default=np.inf) > _SOLVED_LOSS:
        losses.append(_trained(model, batch, _attempt=len(losses)).history_["error"][-1])
    return int(np.argmin(losses))
