"""What looks on while a model trains, and may stop it. Traces and checkpoints are callbacks too."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._progress import new_bar
from hebbkit._train.state import Fitted, S
from hebbkit._train.steps import Notes, Steps, Update


@dataclass
class Training(Generic[S]):
    """A loop in progress, as callbacks see it."""

    fitted: Fitted[S]
    rows: Rows
    update: Update[S]
    callbacks: list["Callback"]
    #: The epochs that are done. A callback that resumes a fit sets it in `Callback.start`.
    epoch: int = 0

    def finish(self) -> Fitted[S]:
        """Bring the whole state up to date, and return the model as it is now."""
        if self.update.finish:
            self.update.finish(self.fitted.state)
        return self.fitted


class Callback:
    """Each method does nothing until a subclass gives it something to do."""

    def start(self, training: Training[Any]) -> None:
        """Called before the first step."""

    def longest_slice(self, training: Training[Any]) -> int:
        """Return how many steps may pass before the next call of `after_slice`."""
        return 1 << 62

    def after_slice(self, training: Training[Any], steps: Steps, notes: Notes) -> None:
        """Called about ten times a second, with the steps just taken."""

    def score_epoch(self, training: Training[Any]) -> dict[str, float]:
        """Return further columns for the history of the epoch that has just ended."""
        return {}

    def after_epoch(self, training: Training[Any]) -> None:
        """Called once the epoch is in the history."""

    def should_stop(self, training: Training[Any]) -> bool:
        """Say, after one epoch or more, whether no other is needed."""
        return False

    def end(self, training: Training[Any]) -> None:
        """Called after the last step, and also if training fails."""


class Convergence(Callback):
    """Stops once a test of the history holds."""

    def __init__(self, has_converged: Callable[[Array], Any]) -> None:
        self._has_converged = has_converged

    def should_stop(self, training: Training[Any]) -> bool:
        history = training.fitted.progress.history
        return history is not None and bool(self._has_converged(history))


class EarlyStopping(Callback, Generic[S]):
    """Stops once a held-out error has not fallen for some epochs, and ends on the best state."""

    def __init__(self, held_out_error: Callable[[S], float], patience: int) -> None:
        self._held_out_error, self._patience = held_out_error, patience
        self._best: S | None = None
        self._least_error, self._best_epoch = math.inf, 0

    def score_epoch(self, training: Training[S]) -> dict[str, float]:
        error = self._held_out_error(training.fitted.state)
        if error < self._least_error:
            self._least_error, self._best_epoch = error, training.epoch
            self._best = training.fitted.state.copy()
        return {"validation_error": error}

    def should_stop(self, training: Training[S]) -> bool:
        return training.epoch - self._best_epoch >= self._patience

    def end(self, training: Training[S]) -> None:
        if self._best is not None:
            training.fitted.state.assign(self._best)


class ProgressBar(Callback):
    """Appears once a fit has taken half a second, and leaves nothing behind."""

    def start(self, training: Training[Any]) -> None:
        domain, progress, _ = training.fitted
        self._bar = new_bar(domain.owner, progress.horizon, delay=0.5)

    def after_slice(self, training: Training[Any], steps: Steps, notes: Notes) -> None:
        self._bar.update(training.fitted.progress.n_steps - self._bar.n)

    def end(self, training: Training[Any]) -> None:
        self._bar.close()
