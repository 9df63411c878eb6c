"""Starts fuzzy ART from trials on a sample: its vigilance, and its first categories."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.sparse import csr_array

from hebbkit._engine.arrays import Array, read_only
from hebbkit._ops import resonance
from hebbkit.competitive._categories import Boxes

# Doubling the number of equal clusters must explain a further tenth of the variance.
_ENTROPY_PRICE = 0.15


def start_from(state: Boxes, rows: Array, alpha: float, may_found: bool) -> None:
    """Set the vigilance from some coded rows, which found categories if ``may_found``."""
    if len(rows) < 2 or not may_found:
        state.vigilance = _choose_vigilance(state, rows, alpha)
        return
    # In a chance order, early boxes straddle groups that overlap, and the rest splinter. With
    # alike rows next to each other, a box fills with one group before the next group comes.
    rows = read_only(rows[leaves_list(ward(state.scaled(rows)))])
    state.vigilance = _choose_vigilance(state, rows, alpha)
    templates = resonance.cluster_once(rows, state.vigilance, state.choice(alpha))[1]
    zeros = np.zeros(len(templates), np.int64)
    state.keep(resonance.CodedNetwork(np.ascontiguousarray(templates), zeros, zeros))


def _choose_vigilance(state: Boxes, rows: Array, alpha: float) -> float:
    """Return the vigilance whose clusters of these coded rows have the most merit."""
    shares = state.scaled(rows)
    # No fixed value will do: the window between splitting and merging clusters is narrow.
    sides = min(float(np.ptp(shares, axis=0).mean()), 1.0) * np.geomspace(0.95, 0.05, 60)
    centred, merits, counts = shares - shares.mean(axis=0), [], []
    for side in sides:
        labels = resonance.cluster_once(rows, 1 - side, state.choice(alpha))[0]
        merits.append(_merit(centred, labels))
        counts.append(labels.max() + 1)
        if counts[-1] > len(rows) / 2:
            break
    if max(merits) <= 0:
        # No clusters stand out, so cover the rows with a moderate number of boxes.
        return float(1 - sides[np.abs(np.array(counts) - 2 * np.sqrt(len(rows))).argmin()])
    # The middle of a run of equal merits leaves room for rows that the sample lacks.
    best = np.flatnonzero(np.array(merits) >= max(merits) - 1e-9)
    return float(1 - sides[best[(len(best) - 1) // 2]])


def _merit(centred: Array, labels: Array) -> float:
    """Return the share of variance that clusters explain, less a price for their entropy."""
    n_rows, counts = len(labels), np.bincount(labels)
    shares = counts[counts > 0] / n_rows
    if not 1 < len(shares) < n_rows:
        return 0.0
    sums = csr_array((np.ones(n_rows), labels, np.arange(n_rows + 1))).T @ centred
    between = (np.square(sums).sum(axis=1) / np.maximum(counts, 1)).sum()
    unexplained = (1 - between / np.vdot(centred, centred)) * (n_rows - 1) / (n_rows - len(shares))
    return float(1 - unexplained + _ENTROPY_PRICE * shares @ np.log(shares))
