"""The ART search as the papers give it: sort by choice, and try each category in turn."""

import numpy as np


def complement_code(X):
    shares = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    return np.hstack([shares, 1 - shares])


def choices(weights, row, alpha):
    return np.minimum(weights, row).sum(axis=1) / (alpha + weights.sum(axis=1))


def train(rows, vigilance, alpha, rate=1.0, labels=None, n_epochs=1):
    """Return the weights, the categories' labels, and each step's winner and resets."""
    weights, classes, steps = np.zeros((0, rows.shape[1])), [], []
    labels = np.zeros(len(rows)) if labels is None else labels
    for row, label in list(zip(rows, labels, strict=True)) * n_epochs:
        needed = vigilance
        for resets, j in enumerate(np.argsort(-choices(weights, row, alpha), kind="stable")):
            shared = np.minimum(weights[j], row)
            if shared.sum() / row.sum() >= needed:
                if classes[j] == label:
                    weights[j] += rate * (shared - weights[j])
                    steps.append((j, resets))
                    break
                needed = shared.sum() / row.sum() + 1e-12
        else:
            steps.append((len(weights), len(weights)))
            weights = np.vstack([weights, row])
            classes.append(label)
    return weights, np.array(classes), steps


def predict(weights, rows, vigilance, alpha):
    winners = []
    for row in rows:
        matches = np.minimum(weights, row).sum(axis=1) / row.sum() >= vigilance
        choice = np.where(matches, choices(weights, row, alpha), -np.inf)
        winners.append(choice.argmax() if matches.any() else -1)
    return np.array(winners)
