"""Adaptive filters and the Hebb net."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.naive_bayes import BernoulliNB

from benchmarks.harness import benchmark, figure, race, require, speedup, versioned
from hebbkit import AdaptiveFilter, HebbClassifier


def _against_padasip(count, settings, peer_name, peer_settings, target=None):
    import padasip

    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    rows = sliding_window_view(np.pad(x, (31, 0)), 32)[:, ::-1].copy()
    d = rows @ rng.normal(size=32) + 0.1 * rng.normal(size=count)
    make_peer = getattr(padasip.filters, peer_name)
    ours, peer = race(
        lambda: AdaptiveFilter(32, **settings).filter(x, d)[0],
        lambda: make_peer(32, w="zeros", **peer_settings).run(d, rows)[0],
    )
    difference = np.abs(ours.answer - peer.answer).max()
    require(difference < 1e-6, "the outputs differ from padasip's")
    yield speedup(versioned("padasip"), ours.seconds, peer.seconds, target)
    yield figure("largest difference in output", difference, ".1e")


@benchmark
def nlms(data):
    """filter, 100,000 samples, 32 taps"""
    settings = {"learning_rate": 0.1, "epsilon": 1e-3}
    yield from _against_padasip(100_000, settings, "FilterNLMS", {"mu": 0.1, "eps": 1e-3}, 50)


@benchmark
def rls(data):
    """filter, 20,000 samples, 32 taps"""
    settings = {"rule": "rls", "forgetting": 0.9999, "epsilon": 0.1}
    yield from _against_padasip(20_000, settings, "FilterRLS", {"mu": 0.9999, "eps": 0.1})


@benchmark
def laser(data):
    """defaults, 16 taps, predicting the next sample of the Santa Fe laser series"""
    series = np.load(data.path("signals/santafe_laser.npy")).ravel()
    for rule in ("lms", "nlms", "rls"):
        _, error = AdaptiveFilter(16, rule).filter(series[:-1], series[1:])
        yield figure(f"{rule}: squared error over variance", np.mean(error**2) / series.var())


@benchmark
def hebb_net(data):
    """fit + predict, MNIST thresholded at 127"""
    (train, labels), (test, truth) = data.mnist(), data.mnist("t10k")
    ours, peer = race(
        lambda: HebbClassifier(threshold=127).fit(train, labels).predict(test),
        lambda: BernoulliNB(alpha=0.1, binarize=127).fit(train, labels).predict(test),
        rounds=2,
    )
    yield speedup(f"BernoulliNB of {versioned('scikit-learn')}", ours.seconds, peer.seconds)
    yield figure("accuracy", (ours.answer == truth).mean(), ".2%")
    literal = HebbClassifier(threshold=127, readout="sum").fit(train, labels)
    yield figure("accuracy of the plain net input", literal.score(test, truth), ".2%")
