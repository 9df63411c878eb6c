"""Peers of the Hebbian layer: scikit-learn's PCA, and each local rule in NumPy."""

import numpy as np
from sklearn.decomposition import PCA, IncrementalPCA

_RATE = 1e-3


class PrincipalAxes:
    """Randomized PCA for a whole table, where it is the faster, and incremental for a stream."""

    def __init__(self, n_units):
        self.whole = PCA(n_units, svd_solver="randomized", random_state=0)
        self.stream = IncrementalPCA(n_units)

    def fit(self, X, y=None):
        self.whole.fit(X)
        self.stream.partial_fit(X[: self.stream.n_components])

    def partial_fit(self, X, y=None):
        self.stream.partial_fit(X)

    def transform(self, X):
        return self.whole.transform(X)


def _normalise(w):
    w /= np.sqrt(np.einsum("ij,ij->i", w, w))[:, None]


def _hebb(w, x, y, state):
    w += (_RATE * y)[:, None] * x
    _normalise(w)


def _anti_hebb(w, x, y, state):
    _hebb(w, x, -y, state)


def _covariance(w, x, y, state):
    surprise = y - state
    state += surprise / 100
    _hebb(w, x, surprise, state)


def _oja(w, x, y, state):
    w += (_RATE * y)[:, None] * (x - y[:, None] * w)


def _bcm(w, x, y, state):
    y = np.maximum(y, 0)
    state += (y * y - state) / 50
    w += (_RATE * y * (y - state) / state)[:, None] * x


def _instar(w, x, y, state):
    row = w[(y / np.sqrt(np.einsum("ij,ij->i", w, w))).argmax()]
    row += _RATE * (x - row)


def _outstar(w, x, y, state):
    winner = (y / np.sqrt(np.einsum("ij,ij->i", w, w))).argmax()
    w *= 1 - _RATE * x
    w[winner] += _RATE * x


def _krotov(w, x, y, state):
    second, first = y.argsort()[-2:]
    w[first] += _RATE * (x - y[first] * w[first])
    w[second] -= 0.4 * _RATE * (x - y[second] * w[second])


RULES = {
    step.__name__[1:]: step
    for step in (_hebb, _anti_hebb, _covariance, _oja, _bcm, _instar, _outstar, _krotov)
}


def _floats(X):
    X = np.asarray(X)
    return X if X.dtype.kind == "f" else X.astype(np.float32)


class NumpyLayer:
    """One step a row, as the rules are defined, vectorised over the units and the inputs."""

    def __init__(self, n_units, rule):
        self.n_units, self.rule, self.weights = n_units, rule, None

    def fit(self, X, y=None):
        self.weights = None
        self.partial_fit(X)

    def partial_fit(self, X, y=None):
        X = _floats(X)
        if self.weights is None:
            is_centred = self.rule in ("anti_hebb", "covariance", "oja")
            self.mean = X.mean(axis=0) if is_centred else None
            self.weights = np.random.default_rng(0).random((self.n_units, X.shape[1]), X.dtype)
            self.state = np.ones(self.n_units, X.dtype)
            _normalise(self.weights)
        rows, step = X if self.mean is None else X - self.mean, RULES[self.rule]
        # Longer rows would make the fixed rate diverge.
        for x in rows / (np.linalg.norm(rows[0]) or 1):
            step(self.weights, x, self.weights @ x, self.state)

    def transform(self, X):
        outputs = _floats(X) @ self.weights.T
        if self.mean is not None:
            outputs -= self.weights @ self.mean
        if self.rule in ("instar", "outstar"):
            winners = (outputs / np.linalg.norm(self.weights, axis=1)).argmax(axis=1)
            return np.eye(self.n_units, dtype=outputs.dtype)[winners]
        return np.maximum(outputs, 0, out=outputs) if self.rule == "bcm" else outputs
