"""Keeps examples in the narrowest dtype that holds them exactly."""

import numpy as np

from hebbkit._data.checks import as_floats
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._ops import Ops

# Narrower rows are too cheap to be worth compiling the search for another dtype.
_LEAST_BYTE_WIDTH = 32


def exact_floats(X: Array) -> Array:
    """Return rows without infinities, as float32 if that holds their dtype and else as float64."""
    return as_floats(X, dtype=np.result_type(X, np.float32), allow_nan=True)


def compact_copy(X: Array, ops: Ops) -> Array:
    """Return a checked copy of the rows: as bytes if they are wide and like pixels."""
    if X.shape[1] >= _LEAST_BYTE_WIDTH and (pixels := _as_bytes(X, ops)) is not None:
        return pixels
    floats = exact_floats(X)
    if floats.dtype != X.dtype:
        return floats
    require_memory(X.nbytes, "A copy of the rows")
    copy = np.empty_like(X)
    ops.map_slices(lambda rows: np.copyto(copy[rows], X[rows]), len(X), _row_work(X))
    return read_only(copy)


def _row_work(X: Array) -> int:
    return 32 * X.shape[1]


def _as_bytes(X: Array, ops: Ops) -> Array | None:
    pixels = np.empty(X.shape, np.uint8)

    def survives(rows: slice) -> bool:
        with np.errstate(invalid="ignore"):
            pixels[rows] = X[rows]
        return np.can_cast(X.dtype, np.uint8) or np.array_equal(pixels[rows], X[rows])

    is_exact = survives(slice(16)) and all(ops.map_slices(survives, len(X), _row_work(X)))
    return read_only(pixels) if is_exact else None
