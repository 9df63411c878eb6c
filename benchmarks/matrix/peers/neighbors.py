"""Nearest neighbours on faiss's exact index."""

import numpy as np

from hebbkit._data.checks import as_floats


class Faiss:
    def __init__(self, k, metric):
        self.k, self.metric = k, metric

    def _rows(self, X):
        X = as_floats(np.asarray(X), dtype=np.float32)
        return X / np.sqrt(np.vecdot(X, X))[:, None] if self.metric == "cosine" else X

    def fit(self, X, y):
        import faiss

        names = {"euclidean": "L2", "manhattan": "L1", "cosine": "INNER_PRODUCT"}
        metric = getattr(faiss, f"METRIC_{names[self.metric]}")
        self.index, self.y = faiss.IndexFlat(X.shape[1], metric), y[:0]
        return self.partial_fit(X, y)

    def partial_fit(self, X, y, classes=None):
        if not hasattr(self, "index"):
            return self.fit(X, y)
        self.index.add(self._rows(X))
        self.y = np.concatenate([self.y, y])
        return self

    def kneighbors(self, X):
        return self.index.search(self._rows(X), self.k)

    def predict_proba(self, X):
        votes = self.y[self.kneighbors(X)[1]]
        return (votes[:, :, None] == np.arange(votes.max() + 1)).mean(axis=1)

    def predict(self, X):
        if self.y.dtype.kind == "f":
            return self.y[self.kneighbors(X)[1]].mean(axis=1)
        return self.predict_proba(X).argmax(axis=1)
