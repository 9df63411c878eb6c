"""Ways to use a matrix of numbers without converting all of it to floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hebbkit._base.inputs import as_floats
from hebbkit._engine.arrays import Array
from hebbkit._engine.threads import block_rows, stack_blocks

# A block of this many values is still in the cache when its second pass begins.
_BLOCK_VALUES = 1 << 18


def float_dtype(X: Array) -> np.dtype[Any]:
    """Return the dtype in which models compute with X."""
    return np.dtype(np.float32 if X.dtype == np.float32 else np.float64)


def as_floats_or_bytes(X: Array, dtype: Any = None) -> Array:
    """Like `as_floats`, but leave uint8 for the kernel to convert, which saves eight copies."""
    return X if X.dtype == np.uint8 else as_floats(X, dtype=dtype)


def answer_floats(
    answer: Callable[[Array], Array], X: Array, row_work: int, n_jobs: int | None, dtype: Any = None
) -> Array:
    """Check, convert and ``answer`` blocks of X on all threads, and stack the answers."""
    if X.size <= _BLOCK_VALUES >> 6 and len(X) * row_work <= _BLOCK_VALUES:
        return answer(as_floats(X, dtype=dtype))
    block = block_rows(row_work, least=48, most=_BLOCK_VALUES // max(X.shape[1], 16))
    return stack_blocks(
        lambda at: answer(as_floats(X[at], dtype=dtype, first_row=at.start)), len(X), block, n_jobs
    )
