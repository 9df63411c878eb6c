"""Sums of outer products, from which the linear memories get their weights."""

import numpy as np

from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.threads import block_rows, map_blocks
from hebbkit._ops import Ops

# Long sums of products are split by rows into this many parts, if a part has at most this size.
_MOST_PARTS, _LARGEST_PART = 16, 1 << 20
_STRIP = 192


def outer_product_sum(X: Array, Y: Array, ops: Ops) -> Array:
    """Return the sum over pairs of ``x y'``, in float64."""
    require_memory(8.0 * X.shape[1] * Y.shape[1], f"Weights of {X.shape[1]:,} x {Y.shape[1]:,}")
    is_exact_in_float32 = X.dtype.char in "?b" and Y.dtype.char in "?b" and len(X) < 1 << 24
    dtype = np.float32 if is_exact_in_float32 else np.float64

    def converted(rows: slice) -> tuple[Array, Array]:
        left = X[rows].astype(dtype, copy=False)
        return left.T, left if Y is X else Y[rows].astype(dtype, copy=False)

    size = X.shape[1] * Y.shape[1]
    # A block with fewer rows than the sum has would spend its time on adding to the sum.
    least = max(256, 2 * min(X.shape[1], Y.shape[1]))
    block = block_rows(size + 64 * (X.shape[1] + Y.shape[1]), least=least)

    def add_up(rows: slice) -> Array:
        # Unlike matmul, dot lets other threads run even if its result is small.
        total: Array = np.dot(*converted(slice(rows.start, rows.start + block)))
        for start in range(rows.start + block, rows.stop, block):
            total += np.dot(*converted(slice(start, start + block)))
        return total

    if size <= _LARGEST_PART and len(X) > block:
        part = block * -(-len(X) // (block * _MOST_PARTS))
        first, *others = map_blocks(add_up, len(X), part, ops.n_jobs)
        return np.asarray(sum(others, first), np.float64)
    if X.dtype == np.uint8 and len(X) > 4 * block:
        return add_up(slice(0, len(X)))
    left, right = converted(slice(None))
    if Y is X and len(left) > _STRIP:
        return _symmetric_product(left, right, ops)
    return ops.product(left, right).astype(np.float64, copy=False)


def _symmetric_product(left: Array, right: Array, ops: Ops) -> Array:
    """Compute the upper half of a product that is known to be symmetric, and mirror it."""
    result = np.empty((len(left), len(left)))

    def fill(rows: slice) -> None:
        result[rows, rows.start :] = strip = left[rows] @ right[:, rows.start :]
        result[rows.stop :, rows] = strip[:, len(strip) :].T

    map_blocks(fill, len(left), _STRIP, ops.n_jobs)
    return result
