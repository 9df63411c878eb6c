"""The grid on which a map's units sit."""

import functools
from dataclasses import dataclass

import numpy as np

from hebbkit._engine.arrays import Array, read_only

_HEXAGON_ROW_HEIGHT = np.sqrt(3) / 2


@dataclass(frozen=True)
class Lattice:
    """Units in row-major order, one apart. On a hexagonal grid, odd rows are shifted right."""

    shape: tuple[int, int]
    is_hexagonal: bool = False
    is_torus: bool = False

    def __post_init__(self) -> None:
        if self._has_hexagons and self.is_torus and self.shape[0] % 2:
            raise ValueError(
                f"A hexagonal torus needs an even number of rows to close up, not {self.shape[0]}."
            )

    @property
    def _has_hexagons(self) -> bool:
        # A chain is the same line whichever way it stands.
        return self.is_hexagonal and min(self.shape) > 1

    @property
    def _row_height(self) -> float:
        return _HEXAGON_ROW_HEIGHT if self._has_hexagons else 1.0

    @functools.cached_property
    def positions(self) -> Array:
        """Each unit's (x, y) in the plane."""
        rows, columns = np.indices(self.shape).reshape(2, -1)
        across = columns + self._has_hexagons * (rows % 2) / 2
        return read_only(np.column_stack([across, rows * self._row_height]))

    @property
    def periods(self) -> tuple[float, float]:
        """The lengths after which x and y wrap round; infinite on a plane."""
        if not self.is_torus:
            return np.inf, np.inf
        return float(self.shape[1]), self.shape[0] * float(self._row_height)

    def distance(self, units: Array, others: Array) -> Array:
        """Return the distance on the grid between pairs of units."""
        offsets = np.abs(self.positions[units] - self.positions[others])
        return np.linalg.norm(np.minimum(offsets, self.periods - offsets), axis=-1)

    def are_adjacent(self, units: Array, others: Array) -> Array:
        """Say which pairs touch: 6 units around a hexagon, and 8 with a square's diagonals."""
        return (self.distance(units, others) < 1.5) & (units != others)

    @functools.cached_property
    def edges(self) -> Array:
        """Every pair of adjacent units, once, with the lower unit first."""
        rows, columns = np.indices(self.shape).reshape(2, -1, 1)
        down, across = np.array([[0, 1, 1, 1], [1, -1, 0, 1]])
        others = np.ravel_multi_index((rows + down, columns + across), self.shape, mode="wrap")
        pairs = np.column_stack([np.repeat(np.arange(len(others)), 4), others.ravel()])
        return read_only(np.unique(np.sort(pairs[self.are_adjacent(*pairs.T)], axis=1), axis=0))
