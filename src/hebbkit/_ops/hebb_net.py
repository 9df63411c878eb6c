"""The sums of the Hebb net."""

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import lean_kernel

_NO_WEIGHTS = read_only(np.ones(0))


def sum_by_unit(rows: Rows, n_units: int, n_classes: int) -> tuple[Array, Array]:
    """Return each unit's weighted sum of the rows that turn it on, and the sum of all rows.

    X has spins, which each get a last input of 1, and y has a class for each output.
    """
    sums = np.zeros((n_units + 1, rows.n_features + 1))
    weights = _NO_WEIGHTS if rows.sample_weight is None else rows.sample_weight
    _sum_rows(read_only(rows.X), read_only(rows.targets), n_classes, weights, sums)
    return sums[:-1], sums[-1]


@lean_kernel
def _sum_rows(spins: Array, codes: Array, n_classes: int, weights: Array, sums: Array) -> None:
    """Add each row, with a 1 at its end, to the units that it turns on and to the last sum."""
    n_outputs, width = codes.shape[1], spins.shape[1]
    for row in range(len(spins)):
        weight = weights[row] if weights.size else 1.0
        for output in range(n_outputs + 1):
            unit = len(sums) - 1
            if output < n_outputs:
                unit = codes[row, output] if n_classes > 2 else output
                if n_classes <= 2 and not codes[row, output]:
                    continue
            for j in range(width):
                sums[unit, j] += weight * spins[row, j]
            sums[unit, width] += weight
