"""The restricted Boltzmann machine."""

import numpy as np
from sklearn.neural_network import BernoulliRBM

from benchmarks.harness import benchmark, figure, race, speedup, versioned
from hebbkit import RBM


@benchmark
def likelihood(data):
    """default settings, 16 hidden units, 10 epochs of MNIST thresholded at 127"""
    model = RBM(16, n_epochs=10, threshold=127, random_state=0).fit(data.mnist()[0])
    score = model.score(data.mnist("t10k")[0])
    yield figure("exact test log-likelihood", score, ".1f", least=-147)
    gap = model.log_partition("ais").value - model.log_partition("exact").value
    yield figure("nats between AIS and the exact ln Z", abs(gap), ".2f", most=0.5)


@benchmark
def speed(data):
    """256 hidden units, one epoch of MNIST thresholded at 127, float32"""
    X = (data.mnist()[0] > 127).astype(np.float32)
    for size, target in ((100, 2), (10, 4)):
        model = RBM(256, n_epochs=1, batch_size=size, random_state=0)
        peer = BernoulliRBM(256, n_iter=1, batch_size=size, random_state=0)
        ours, theirs = race(lambda m=model: m.fit(X), lambda m=peer: m.fit(X), rounds=3, budget=8)
        line = speedup(versioned("scikit-learn"), ours.seconds, theirs.seconds, target)
        yield f"batches of {size}: {line}"
