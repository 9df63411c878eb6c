"""Memories of 0/1 or real patterns, as a careful NumPy user would write them."""

import faiss
import numpy as np
from scipy.special import entr


def spins(bits, dtype=np.float32):
    values = np.multiply(np.asarray(bits), 2, dtype=dtype)
    values -= 1
    return values


def _least_squares(X, Y, ridge):
    """Return the factors of the map from X to Y, through the smaller Gram matrix."""
    is_wide = len(X) < X.shape[1]
    gram = X @ X.T if is_wide else X.T @ X
    gram[np.diag_indices_from(gram)] += ridge
    # SciPy's Cholesky would set the threads of a second BLAS against NumPy's.
    solved = np.linalg.solve(gram, Y if is_wide else X.T @ Y)
    return [X.T, solved] if is_wide else [solved]


def _through(rows, factors):
    for factor in factors:
        rows = rows @ factor
    return rows


def _settle(states, update, max_steps):
    active = np.arange(len(states))
    for _ in range(max_steps):
        old = states[active]
        states[active] = new = update(old)
        if not (active := active[(new != old).any(axis=1)]).size:
            break
    return states


class _Memory:
    def predict(self, X):
        return self.recall(X)


class Associator(_Memory):
    def __init__(self, rule):
        self.rule = rule

    def fit(self, X, y=None):
        X = np.asarray(X, np.float64)
        Y = X if y is None else np.asarray(y, np.float64)
        if self.rule == "pseudoinverse":
            self.factors = _least_squares(X, Y, 0)
        else:
            self.factors = [X.T, Y] if y is None and len(X) < X.shape[1] else [X.T @ Y]

    def recall(self, X):
        return _through(np.asarray(X, np.float64), self.factors)


class Hopfield(_Memory):
    """Updates all units at once, which is the only way that vectorises."""

    def __init__(self, rule, max_steps):
        self.rule, self.max_steps = rule, max_steps

    def fit(self, X, y=None):
        if self.rule == "hebb":
            S = spins(X)
            factors = [S.T, S / S.shape[1]] if len(S) < S.shape[1] else [S.T @ S / S.shape[1]]
        else:
            S = spins(X, np.float64)
            factors = _least_squares(S, S, 0.02 * len(S))
        self.factors = [factor.astype(np.float32, copy=False) for factor in factors]
        is_thin = len(factors) > 1
        self.diagonal = np.einsum("ij,ji->i" if is_thin else "ii->i", *self.factors)

    def _fields(self, states):
        return _through(states, self.factors) - states * self.diagonal

    def recall(self, X):
        def update(old):
            return np.sign(self._fields(old) + np.float32(1e-6) * old)

        return _settle(spins(X), update, self.max_steps) > 0

    def energy(self, X):
        states = spins(X)
        return -np.einsum("ij,ij->i", states, self._fields(states)) / 2


class ContinuousHopfield(Hopfield):
    gain, share = 20, 0.1

    def recall(self, X):
        potentials = np.arctanh(spins(X, np.float64) * (1 - 1e-9)) / self.gain
        for _ in range(self.max_steps):
            potentials += self.share * (self._fields(np.tanh(self.gain * potentials)) - potentials)
        return (1 + np.tanh(self.gain * potentials)) / 2

    def energy(self, X):
        X = np.asarray(X, np.float32)
        return super().energy(X) + (np.log(2) - entr(X) - entr(1 - X)).sum(axis=1) / self.gain


class BAM(_Memory):
    def __init__(self, max_steps):
        self.max_steps = max_steps

    def fit(self, X, y):
        self.weights = spins(X).T @ spins(y)

    def recall(self, X):
        def round_trip(old):
            return np.sign(np.sign(old @ self.weights - 0.5) @ self.weights.T + old / 2)

        return _settle(spins(X), round_trip, self.max_steps) @ self.weights > 0

    def energy(self, X, y):
        return -np.einsum("ij,ij->i", spins(X) @ self.weights, spins(y))


class ModernHopfield(_Memory):
    """One step of attention, by distance."""

    def __init__(self, beta, *, is_binary):
        self.beta, self.is_binary = np.float32(beta), is_binary

    def _read(self, X):
        X = np.asarray(X)
        return spins(X) if self.is_binary else X.astype(np.result_type(X, np.float32))

    def fit(self, X, y=None):
        self.patterns = self._read(X)
        self.halves = np.einsum("ij,ij->i", self.patterns, self.patterns) / 2

    def _pulls(self, states):
        scores = states @ self.patterns.T
        scores -= self.halves
        scores -= (peaks := scores.max(axis=1, keepdims=True))
        scores *= self.beta
        # Without the floor, subnormal weights would slow the second product several times.
        return np.exp(np.maximum(scores, -60, out=scores), out=scores), peaks[:, 0]

    def recall(self, X):
        pulls, _ = self._pulls(self._read(X))
        means = pulls @ self.patterns / pulls.sum(axis=1, keepdims=True)
        return means > 0 if self.is_binary else means

    def energy(self, X):
        pulls, peaks = self._pulls(states := self._read(X))
        halves = np.einsum("ij,ij->i", states, states) / 2
        return halves - peaks - np.log(pulls.sum(axis=1)) / self.beta


def _packed(X):
    if np.isnan(X := np.asarray(X)).any():
        raise NotImplementedError("faiss has no don't-care bits.")
    return np.packbits(X > 0, axis=1)


class CAM(_Memory):
    """faiss's exhaustive binary index."""

    def fit(self, X, y):
        keys, self.values = _packed(X), y
        self.index = faiss.IndexBinaryFlat(8 * keys.shape[1])
        self.index.add(keys)

    def __deepcopy__(self, memo):
        """The index cannot be pickled, and nothing changes it after `fit`."""
        return self

    def search(self, X):
        queries = _packed(X)
        return self.index.search(queries, 1)

    def recall(self, X):
        _, indices = self.search(X)
        return self.values[indices[:, 0]]

    def lookup(self, X):
        distances, indices = self.search(X)
        return np.where(distances[:, 0] == 0, self.values[indices[:, 0]], -1)

    def match(self, X):
        queries = _packed(X)
        limits, _, indices = self.index.range_search(queries, 1)
        return np.split(indices, limits[1:-1].astype(np.int64))
