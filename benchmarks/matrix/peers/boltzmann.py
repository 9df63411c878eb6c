"""Boltzmann machines of 0/1 patterns in NumPy, and scikit-learn's with the methods it lacks."""

import numpy as np
from scipy.special import expit, logsumexp, softmax
from sklearn.neural_network import BernoulliRBM

from benchmarks.matrix.peers.memory import spins


def _softplus_sums(fields):
    return (np.maximum(fields, 0) + np.log1p(np.exp(-np.abs(fields)))).sum(axis=1)


class RBM(BernoulliRBM):
    def _rows(self, X):
        return np.asarray(X, self.components_.dtype)

    def reconstruct(self, X):
        return expit(self.transform(X) @ self.components_ + self.intercept_visible_)

    def free_energy(self, X):
        X = self._rows(X)
        fields = X @ self.components_.T + self.intercept_hidden_
        return -X @ self.intercept_visible_ - _softplus_sums(fields)

    def score_samples(self, X):
        """The likelihood but for ln Z, which both sides would compute once."""
        return -self.free_energy(X)

    def score(self, X):
        return self.score_samples(X).mean()

    def pseudo_log_likelihood(self, X):
        X = self._rows(X)
        fields = X @ self.components_.T + self.intercept_hidden_
        now, total = _softplus_sums(fields), np.zeros(len(X))
        for flip, weights, bias in zip(
            1 - 2 * X.T, self.components_.T, self.intercept_visible_, strict=True
        ):
            gain = flip * bias + _softplus_sums(fields + flip[:, None] * weights) - now
            total -= np.logaddexp(0, gain)
        return total


class BoltzmannMachine:
    """Enumerates the hidden states of clamped rows, and keeps Gibbs chains for the free phase."""

    def __init__(self, n_hidden, n_epochs, batch_size=256, n_chains=256, n_sweeps=4):
        self.n_epochs, self.batch_size = n_epochs, batch_size
        self.n_chains, self.n_sweeps = n_chains, n_sweeps
        self.hidden = spins(np.arange(1 << n_hidden)[:, None] >> np.arange(n_hidden) & 1, float)
        self.rng, self.weights = np.random.default_rng(0), None

    def fit(self, X, y=None):
        self.weights = None
        for _ in range(self.n_epochs):
            self.partial_fit(X)

    def partial_fit(self, X, y=None):
        S, n_hidden = spins(X, float), self.hidden.shape[1]
        if self.weights is None:
            self.split, n_units = S.shape[1], S.shape[1] + n_hidden
            upper = np.triu(self.rng.normal(scale=0.01, size=(n_units, n_units)), 1)
            self.weights, self.bias = upper + upper.T, np.zeros(n_units)
            self.chains = self.rng.choice([-1.0, 1.0], (n_units, self.n_chains))
        for rows in np.array_split(self.rng.permutation(len(S)), -(-len(S) // self.batch_size)):
            chances = softmax(self._harmonies(S[rows]), axis=1)
            means = np.hstack([S[rows], chances @ self.hidden])
            clamped = means.T @ means / len(rows)
            clamped[self.split :, self.split :] = self.hidden.T * chances.mean(axis=0) @ self.hidden
            for noise in self.rng.logistic(scale=0.5, size=(self.n_sweeps, *self.chains.shape)):
                for unit, limits in enumerate(noise - self.bias[:, None]):
                    self.chains[unit] = np.sign(self.weights[unit] @ self.chains - limits)
            self.weights += 0.01 * (clamped - self.chains @ self.chains.T / self.n_chains)
            self.bias += 0.01 * (means.mean(axis=0) - self.chains.mean(axis=1))
            np.fill_diagonal(self.weights, 0)

    def _harmonies(self, S):
        """Return the terms of -E that involve hidden units, for each row and hidden state."""
        seen, unseen = slice(self.split), slice(self.split, None)
        own = ((self.hidden @ self.weights[unseen, unseen]) * self.hidden).sum(axis=1) / 2
        return (S @ self.weights[seen, unseen] + self.bias[unseen]) @ self.hidden.T + own

    def _free_energy(self, S):
        fields = S @ self.weights[: self.split, : self.split] / 2 + self.bias[: self.split]
        return -np.einsum("ij,ij->i", fields, S) - logsumexp(self._harmonies(S), axis=1)

    def transform(self, X):
        return softmax(self._harmonies(spins(X, float)), axis=1) @ self.hidden

    def energy(self, X):
        return self._free_energy(spins(X, float))

    def score_samples(self, X):
        """The likelihood but for ln Z, which both sides would compute once."""
        return -self.energy(X)

    def score(self, X):
        return self.score_samples(X).mean()

    def pseudo_log_likelihood(self, X):
        S = spins(X, float)
        as_given, total = self._free_energy(S), np.zeros(len(S))
        for column in S.T:
            column *= -1
            total -= np.logaddexp(0, as_given - self._free_energy(S))
            column *= -1
        return total
