"""padasip's adaptive filters, behind scikit-learn's method names."""

import numpy as np
from sklearn.metrics import r2_score


class Padasip:
    def __init__(self, rule, n_features):
        self.rule, self.n_features, self.filter = rule, n_features, None

    def fit(self, X, y):
        self.filter = None
        self.partial_fit(X, y)

    def partial_fit(self, X, y):
        import padasip

        X = np.asarray(X, np.float64)
        if self.filter is None:
            mu = {"lms": 0.1 / (X[0] @ X[0]), "nlms": 0.1, "rls": 0.999}[self.rule]
            build = getattr(padasip.filters, f"Filter{self.rule.upper()}")
            self.filter = build(self.n_features, mu=mu, w="zeros")
        self.filter.run(y, X)

    def predict(self, X):
        return np.asarray(X) @ self.filter.w

    def score(self, X, y):
        return r2_score(y, self.predict(X))
