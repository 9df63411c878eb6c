"""Kohonen's map and neural gas, straight from their formulas."""

import numpy as np

from tests.reference.nearest import distances


def grid_distances(shape, hexagonal, torus):
    height = np.sqrt(3) / 2 if hexagonal else 1
    places = np.array([(c + hexagonal * (r % 2) / 2, r * height) for r, c in np.ndindex(shape)])
    turns = (-1, 0, 1) if torus else (0,)
    copies = [
        places + np.array([i * shape[1], j * shape[0] * height]) for i in turns for j in turns
    ]
    return np.min([distances(places, copy) for copy in copies], axis=0)


def profile(kind, distance, radius):
    q = distance**2 / (2 * radius**2)
    return {
        "gaussian": np.exp(-q),
        "bubble": distance <= radius,
        "mexican_hat": (1 - q / 2) * np.exp(-q),
    }[kind]


def online_som(X, weights, pulls, rate, metric):
    for x in X:
        winner = distances(x[None], weights, metric).argmin()
        corners = np.vstack([weights, x])
        weights = weights + rate * pulls[winner][:, None] * np.nan_to_num(x - weights)
        weights = np.clip(weights, np.nanmin(corners, axis=0), np.nanmax(corners, axis=0))
    return weights


def batch_som(X, weights, pulls, metric):
    h = pulls[distances(X, weights, metric).argmin(axis=1)].T
    return h @ np.nan_to_num(X) / (h @ (1.0 - np.isnan(X)))


def neural_gas(X, weights, rate, radius):
    for x in X:
        ranks = np.argsort(np.argsort(distances(x[None], weights)[0], kind="stable"))
        weights = weights + rate * np.exp(-ranks / radius)[:, None] * (x - weights)
    return weights
