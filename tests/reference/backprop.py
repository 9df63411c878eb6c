"""A layered network and its optimisers, straight from the formulas."""

import numpy as np
from scipy.special import expit, softmax

UNITS = {
    "linear": lambda v: v,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda v: np.maximum(v, 0),
    "softmax": lambda v: softmax(v, axis=1),
}


def outputs(layers, X, activation, output):
    for weights, bias in layers[:-1]:
        X = UNITS[activation](X @ weights.T + bias)
    return UNITS[output](X @ layers[-1][0].T + layers[-1][1])


def squared_error(Y, targets):
    return ((Y - targets) ** 2).sum(axis=1) / 2


def cross_entropy(Y, targets):
    if Y.shape[1] == 1:
        Y, targets = np.c_[1 - Y, Y], np.c_[1 - targets, targets]
    return -(targets * np.log(Y)).sum(axis=1)


def finite_differences(cost, arrays, step=1e-6):
    """Return the slope of ``cost()`` along each entry of each array."""
    slopes = [np.zeros_like(array) for array in arrays]
    for array, slope in zip(arrays, slopes, strict=True):
        for index in np.ndindex(array.shape):
            value = array[index]
            array[index] = value + step
            above = cost()
            array[index] = value - step
            slope[index] = (above - cost()) / (2 * step)
            array[index] = value
    return slopes


def linear_descent(X, y, optimizer, rate, batch_size, n_epochs):
    """Return the weights and then the bias of one linear unit that starts at zero."""
    X = np.c_[X, np.ones(len(X))]
    w, m, v = np.zeros((3, X.shape[1]))
    for t, first in enumerate([*range(0, len(X), batch_size)] * n_epochs, 1):
        rows = slice(first, first + batch_size)
        g = (X[rows] @ w - y[rows]) @ X[rows] / len(X[rows])
        if optimizer == "adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w = w - rate * (m / (1 - 0.9**t)) / np.sqrt(v / (1 - 0.999**t))
        else:
            m = g + (0.9 * m if optimizer == "momentum" else 0)
            w = w - rate * m
    return w
