"""Hebbian layers."""

import numpy as np
from sklearn.decomposition import IncrementalPCA

from benchmarks.harness import benchmark, figure, race, speedup
from hebbkit import HebbianLayer, rule


@benchmark
def users_rule(data):
    """a user's Oja rule against the built-in one, 8 units, 100,000 x 256, after compiling"""
    X = np.random.default_rng(0).standard_normal((100_000, 256), np.float32)

    @rule
    def my_oja(w, pre, post):
        return post * (pre - post * w)

    mine, built_in = race(
        *(lambda r=r: HebbianLayer(8, r, n_epochs=3).fit(X) for r in (my_oja, "oja"))
    )
    yield figure("time over the built-in rule's", mine.seconds / built_in.seconds, ".3f", most=1.1)


@benchmark
def sanger(data):
    """defaults, the top 8 axes of MNIST"""
    X = data.mnist()[0].astype(np.float32) / 255
    ours, peer = race(
        lambda: HebbianLayer(8, random_state=0).fit(X), lambda: IncrementalPCA(8).fit(X), rounds=2
    )
    covariance, span = np.cov(X.T), np.linalg.qr(ours.answer.weights_.T)[0]
    share = np.trace(span.T @ covariance @ span) / np.linalg.eigvalsh(covariance)[-8:].sum()
    yield figure("variance explained, as a share of exact PCA's", share, ".2%", least=0.99)
    yield speedup("IncrementalPCA", ours.seconds, peer.seconds, 3)
