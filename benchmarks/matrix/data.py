"""The generated inputs of the matrix."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

SHAPES = {"tiny": (150, 4), "odd": (10_007, 37), "tall": (1_000_000, 8), "wide": (2_000, 5_000)}
# Each differs from float32 arrays on all threads in one way, and is run on the odd shape.
VARIANTS = ("float64", "uint8", "frame", "nan", "one-thread")
N_CLASSES = 5


@dataclass(frozen=True)
class Data:
    """Overlapping blobs with correlated noise, and targets of each kind."""

    n_rows: int
    n_features: int
    variant: str = ""

    @functools.cached_property
    def labels(self):
        return np.random.default_rng(1).integers(N_CLASSES, size=self.n_rows)

    @functools.cached_property
    def _clean(self):
        rng, shape = np.random.default_rng(2), (self.n_rows, self.n_features)
        shared = rng.standard_normal((self.n_rows, 3), np.float32)
        rows = shared @ rng.standard_normal((3, self.n_features), np.float32) / 2
        rows += rng.standard_normal(shape, np.float32)
        return rows + rng.standard_normal((N_CLASSES, self.n_features), np.float32)[self.labels]

    @functools.cached_property
    def numbers(self):
        """A target that depends on the rows."""
        return np.tanh(self._clean[:, 0]) + self._clean[:, -1] / 2

    @functools.cached_property
    def X(self):
        rows = self._clean
        if self.variant == "uint8":
            return np.clip(128 + 20 * rows, 0, 255).astype(np.uint8)
        return self._varied(rows)

    @functools.cached_property
    def bits(self):
        """The rows as 0 and 1."""
        return self._varied(
            (self._clean > 0).astype(np.uint8 if self.variant == "uint8" else np.float32)
        )

    def _varied(self, rows):
        if self.variant == "nan":
            return np.where(np.random.default_rng(3).random(rows.shape) < 0.05, np.nan, rows)
        if self.variant == "frame":
            return pd.DataFrame(rows).add_prefix("x")
        return rows.astype(np.float64) if self.variant == "float64" else rows
