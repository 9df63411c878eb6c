"""Adaptive resonance."""

import numpy as np

from benchmarks.harness import benchmark, figure, race, speedup, versioned
from hebbkit import FuzzyARTMAP


@benchmark
def fuzzy_artmap(data):
    """fit + predict, 20,000 x 32 MNIST components, 10,000 queries, vigilance 0.7"""
    from artlib.optimized.backends.cpp.FuzzyARTMAP import FuzzyARTMAP as Peer

    train, test = data.mnist_components()
    train, labels = train[:20_000].astype(float), data.mnist()[1][:20_000].astype(int)
    low, high = train.min(axis=0), train.max(axis=0)
    # artlib refuses rows outside the training range.
    test, truth = np.clip(test, low, high), data.mnist("t10k")[1]

    def code(X):
        shares = (X - low) / (high - low)
        return np.hstack([shares, 1 - shares])

    *ours, peer = race(
        lambda: FuzzyARTMAP(0.7, n_epochs=1).fit(train, labels).predict(test),
        lambda: FuzzyARTMAP(0.7).fit(train, labels).predict(test),
        lambda: Peer(0.7, 1e-3, 1.0).fit(code(train), labels).predict(code(test)),
        rounds=3,
    )
    name, accuracy = f"one epoch of {versioned('artlib')} C++", (peer.answer == truth).mean()
    yield figure("artlib's accuracy", accuracy, ".2%")
    for setting, timing in zip(("one epoch", "until stable"), ours, strict=True):
        yield f"{setting}: {speedup(name, timing.seconds, peer.seconds, 8)}"
        yield figure(f"{setting}: accuracy", (timing.answer == truth).mean(), ".2%")
