"""Backpropagation."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.harness import benchmark, figure, race, speedup, versioned
from hebbkit import BackpropClassifier


@benchmark
def mnist_speed(data):
    """784-100-10, batches of 200, Adam at 0.001, float32, 5 epochs of MNIST"""
    (X, y), (test, truth) = data.mnist(), data.mnist("t10k")
    X, test = X.astype(np.float32) / 255, test.astype(np.float32) / 255
    model = BackpropClassifier(batch_size=200, learning_rate=0.001, n_epochs=5, random_state=0)
    peer = MLPClassifier(batch_size=200, max_iter=5, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ours, theirs = race(lambda: model.fit(X, y), lambda: peer.fit(X, y), rounds=3)
    yield speedup(versioned("scikit-learn"), ours.seconds, theirs.seconds, 2)
    yield figure("accuracy", model.score(test, truth), ".2%", least=peer.score(test, truth))


@benchmark
def defaults(data):
    """default settings on MNIST's raw pixels, and on standardised letter"""
    X, y = data.letter()
    tasks = {
        "MNIST": (data.mnist(), data.mnist("t10k"), 0.975),
        "letter": ((X[:16_000], y[:16_000]), (X[16_000:], y[16_000:]), 0.95),
    }
    for name, (train, test, least) in tasks.items():
        model = BackpropClassifier(random_state=0)
        (fit,) = race(lambda model=model, train=train: model.fit(*train), rounds=1)
        what = f"{name} (fit in {fit.seconds:.1f} s), accuracy"
        yield figure(what, model.score(*test), ".2%", least=least)
