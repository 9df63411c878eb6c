"""The restricted Boltzmann machine."""

from functools import partial

import numpy as np
from sklearn.neural_network import BernoulliRBM

from benchmarks.harness import benchmark, figure, race, require, speedup, versioned
from hebbkit import RBM


@benchmark
def likelihood(data):
    """default settings, 16 hidden units, 10 epochs of MNIST thresholded at 127"""
    model = RBM(16, n_epochs=10, threshold=127, random_state=0).fit(data.mnist()[0])
    score = model.score(data.mnist("t10k")[0])
    yield figure("exact test log-likelihood", score, ".1f", least=-147)
    gap = model.log_partition("ais").value - model.log_partition("exact").value
    yield figure("nats between AIS and the exact ln Z", abs(gap), ".2f", most=0.5)


def _scores(model, X):
    """Return two measures, since AIS can miss a mode and the pseudo-likelihood ignores modes."""
    return np.array([model.score(X), model.pseudo_log_likelihood(X).mean()])


@benchmark
def speed(data):
    """256 hidden units, one epoch of pictures thresholded at a half, float32"""
    for name, pixels, _, held_out, _ in data.pictures():
        X, test = (pixels > 0.5).astype(np.float32), held_out > 0.5
        for size, target in ((100, 2), (10, 4)):
            model = RBM(256, n_epochs=1, batch_size=size, random_state=0)
            peer = BernoulliRBM(256, n_iter=1, batch_size=size, random_state=0)
            ours, theirs = race(partial(model.fit, X), partial(peer.fit, X), rounds=3, budget=8)
            parameters = peer.components_, peer.intercept_hidden_, peer.intercept_visible_
            scores = [
                _scores(each, test[:500]) for each in (model, RBM.from_parameters(*parameters))
            ]
            require((scores[0] > scores[1]).any(), f"worse by both measures: {scores}")
            line = speedup(versioned("scikit-learn"), ours.seconds, theirs.seconds, target)
            yield f"{name}, {X.mean():.0%} on, batches of {size}: {line}"
            yield f"    held-out scores {scores[0].round()} against {scores[1].round()}"
