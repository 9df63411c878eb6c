"""Arrays as kernels want them: aligned, padded, of one layout, and known to fit in memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hebbkit._engine.room import available_memory

Array = NDArray[Any]

CACHE_LINE = 64
_ALWAYS_FITS = 1 << 27


def require_memory(n_bytes: float, what: str, remedy: str = "") -> None:
    """Refuse an allocation that would push the machine into swap or get the process killed."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise ValueError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"is available. {remedy}".strip()
        )


def round_up(count: int, multiple: int) -> int:
    """Return the first multiple of ``multiple`` that is at least ``count``."""
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros that start on a cache line: a vector that straddles two costs two loads."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like `aligned_zeros`, with any values."""
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(n_bytes + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + n_bytes].view(dtype).reshape(shape)


def padded_rows(matrix: Array, dtype: DTypeLike) -> Array:
    """Return an aligned copy whose rows are filled with zeros up to whole cache lines."""
    width = round_up(matrix.shape[1], CACHE_LINE // np.dtype(dtype).itemsize)
    padded = aligned_zeros((len(matrix), width), dtype)
    padded[:, : matrix.shape[1]] = matrix
    return padded


def read_only(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return a C-ordered, read-only view, copying only if needed.

    Numba compiles again for each layout and for read-only arrays, so every input is made both.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view
