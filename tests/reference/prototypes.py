"""The LVQ rules and Rumelhart and Zipser's network, one row at a time."""

import numpy as np


def lvq(rule, weights, labels, X, y, rate, steepness=14, window=0.2, epsilon=0.1):
    weights = np.array(weights, float)
    for x, label in zip(X, y, strict=True):
        squares = ((x - weights) ** 2).sum(axis=1)
        first, second = np.argsort(squares, kind="stable")[:2]
        signs, moves = np.where(labels == label, 1, -1), np.zeros(len(weights))
        if rule == "lvq1":
            moves[first] = signs[first]
        elif rule == "glvq":
            own, rival = (np.where(signs == sign, squares, np.inf).argmin() for sign in (1, -1))
            total = squares[own] + squares[rival]
            loss = 1 / (1 + np.exp(-steepness * (squares[own] - squares[rival]) / total))
            moves[[own, rival]] = 8 * loss * (1 - loss) * squares[[rival, own]] * (1, -1) / total
        elif signs[first] != signs[second]:
            if np.sqrt(squares[first] / squares[second]) > (1 - window) / (1 + window):
                moves[[first, second]] = signs[[first, second]]
        elif rule == "lvq3" and signs[first] == 1:
            moves[[first, second]] = epsilon
        weights += rate * moves[:, None] * (x - weights)
    return weights


def glvq_loss(projection, weights, labels, X, y, steepness=14):
    squares = (((X[:, None] - weights) @ projection.T) ** 2).sum(axis=2)
    is_own = y[:, None] == labels
    near, far = (np.where(mask, squares, np.inf).min(axis=1) for mask in (is_own, ~is_own))
    return (1 / (1 + np.exp(-steepness * (near - far) / (near + far)))).sum()


def network(layers, matrices, X, rate, leak=0.0):
    """Return the trained weights, and the last layer's answer to each row before it learned."""
    matrices, answers = [np.array(matrix) for matrix in matrices], []
    for pattern in X:
        for sizes, weights in zip(layers, matrices, strict=True):
            output = np.zeros(len(weights))
            for units in np.split(np.arange(len(weights)), np.cumsum(sizes)[:-1]):
                output[units[np.argmax(weights[units] @ pattern)]] = 1
            rates = np.where(output, rate, leak * rate)
            weights += rates[:, None] * (pattern / pattern.sum() - weights)
            pattern = output
        answers.append(pattern)
    return matrices, np.array(answers)
