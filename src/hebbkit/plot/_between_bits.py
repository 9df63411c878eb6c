"""What a model of two-valued input would answer between its bits, by its own net inputs.

``predict`` refuses such points, and rounding them would draw quadrants where the borders are lines.
"""

import itertools
from typing import Any

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit.plot.subject import Subject


def predict_between_bits(subject: Subject, points: Array, rows: Array) -> Array:
    """Return the answers at real-valued points, which are in the alphabet of ``rows``."""
    is_bipolar = subject.model.alphabet_ == "bipolar" or (rows < 0).any()
    off = -1 if is_bipolar else 0
    # From 0 for a line that is off to 1 for one that is on.
    activity = (points - off) / (1 - off)
    if subject.kind == "HebbClassifier":
        return _hebb(subject, activity, off)
    if subject.kind == "ART1":
        return _resonance(subject.model, activity)
    return _competition(subject.model, activity)


def _hebb(subject: Subject, activity: Array, off: int) -> Array:
    # Either readout is linear, so its scores with no line on, and with each alone, give all others.
    width = activity.shape[1]
    probes = np.where(np.eye(width + 1, width, -1, bool), np.int8(1), np.int8(off))
    scores = np.asarray(subject.model.decision_function(subject.named(probes)))
    scores = scores[0] + activity @ (scores[1:] - scores[0])
    classes = subject.model.classes_
    if len(classes) > 2:
        return classes[scores.argmax(axis=1)]
    return np.where(scores > 0, classes[-1], classes[0])


def _resonance(art: Any, activity: Array) -> Array:
    activity = activity.clip(0, 1)
    shared = activity @ art.weights_.T
    choices = shared / (art.L - 1 + art.weights_.sum(axis=1))
    sizes = activity.sum(axis=1, keepdims=True)
    resonates = (shared >= art.vigilance_ * sizes - 1e-9) & (shared > 0)
    resonates |= (sizes == 0) & ~art.weights_.any(axis=1)
    return np.where(resonates.any(axis=1), np.where(resonates, choices, -1).argmax(axis=1), -1)


def _competition(network: Any, activity: Array) -> Array:
    layers = np.split(network.cluster_sizes_, network.clusters_per_layer_.cumsum()[:-1])
    for weights, sizes in zip(network.layer_weights_, layers, strict=True):
        inputs, bounds = activity @ weights.T, np.r_[0, sizes.cumsum()]
        winners = np.column_stack(
            [inputs[:, start:stop].argmax(axis=1) for start, stop in itertools.pairwise(bounds)]
        )
        activity = np.zeros_like(inputs)
        np.put_along_axis(activity, winners + bounds[:-1], 1, axis=1)
    return winners
