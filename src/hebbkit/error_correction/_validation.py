"""What early stopping keeps during a fit."""

import dataclasses

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array


@dataclasses.dataclass
class Validation:
    """The held-out rows of one fit, and the best that the network has done on them."""

    batch: Rows
    best: tuple[Array, Array] | None = None
    least_error: float = np.inf
    epochs_since_best: int = 0

    def record(self, error: float, parameters: Array, moments: Array) -> None:
        """Count an epoch, and keep a copy of the network if it is the best so far."""
        self.epochs_since_best += 1
        if error < self.least_error:
            self.least_error, self.epochs_since_best = error, 0
            self.best = parameters.copy(), moments.copy()
