"""Adaptive filters as the textbooks write them."""

import numpy as np


def tap_rows(x, n_taps):
    x = x.reshape(len(x), -1)
    padded = np.vstack([np.zeros((n_taps - 1, x.shape[1])), x])
    return np.array([padded[t : t + n_taps][::-1].ravel() for t in range(len(x))])


def adapt(rows, desired, rule, learning_rate=None, epsilon=1.0, forgetting=None):
    """Return the outputs and the last weights."""
    w, P, outputs = np.zeros(rows.shape[1]), np.eye(rows.shape[1]) / epsilon, []
    for u, d in zip(rows, desired, strict=True):
        outputs.append(w @ u)
        if rule == "rls":
            gain = P @ u / (forgetting + u @ P @ u)
            P = (P - np.outer(gain, u @ P)) / forgetting
        else:
            gain = learning_rate * u / (epsilon + u @ u if rule == "nlms" else 1)
        w = w + gain * (d - outputs[-1])
    return np.array(outputs), w
