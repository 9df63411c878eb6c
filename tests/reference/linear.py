"""The perceptron and the delta rule as textbooks write them. The bias is the last weight."""

import numpy as np

FUNCTIONS = {"linear": lambda z: z, "logistic": lambda z: 1 / (1 + np.exp(-z)), "tanh": np.tanh}


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def perceptron_path(X, codes, rate, n_epochs):
    """Return the weights after each step."""
    n_classes = codes.max() + 1
    weights, path = np.zeros((n_classes if n_classes > 2 else 1, X.shape[1] + 1)), []
    for x, code in list(zip(with_ones(X), codes, strict=True)) * n_epochs:
        nets = weights @ x
        if n_classes == 2:
            target = 2 * code - 1
            weights += rate * target * x * (target * nets[0] <= 0)
        else:
            rival = np.where(np.arange(n_classes) == code, -np.inf, nets).argmax()
            if nets[code] <= nets[rival]:
                weights[code] += rate * x
                weights[rival] -= rate * x
        path.append(weights.copy())
    return np.array(path)


def delta(X, Y, weights, rate, n_epochs, size, activation):
    inputs = with_ones(X)
    for first in list(range(0, len(X), size)) * n_epochs:
        x, targets = inputs[first : first + size], Y[first : first + size]
        errors = targets - FUNCTIONS[activation](x @ weights.T)
        weights = weights + rate * errors.T @ x / len(x)
    return weights


def least_squared_error(X, y):
    inputs, y = with_ones((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)), y - y.mean()
    return np.mean((inputs @ np.linalg.lstsq(inputs, y)[0] - y) ** 2)
