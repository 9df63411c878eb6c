"""Self-organising maps."""

import functools

import numpy as np

from benchmarks.harness import benchmark, figure, race, speedup, versioned
from hebbkit import SOM, schedules


def _errors(som, X):
    return som.quantization_error(X), som.topographic_error(X)


def _batch(X, target, rounds, side=20):
    import fastersom

    ours, peer = race(
        lambda: SOM((side, side), n_epochs=10).fit(X),
        lambda: fastersom.SOM(side, side, n_epochs=10, random_state=0, device="cpu").fit(X),
        rounds=rounds,
    )
    yield speedup(versioned("fastersom"), ours.seconds, peer.seconds, target)
    fit, order = _errors(SOM.from_weights(np.asarray(peer.answer.weights_), (side, side)), X)
    yield "our default: quantization error {:.4f}, topographic error {:.4f}".format(
        *_errors(ours.answer, X)
    )
    yield f"the peer:    quantization error {fit:.4f}, topographic error {order:.4f}"
    # The final radius moves along the trade-off, and does not change the time.
    for radius in (0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 1.0):
        ours_fit, ours_order = _errors(
            SOM((side, side), n_epochs=10, final_radius=radius).fit(X), X
        )
        if ours_order <= order:
            break
    yield figure(f"final radius {radius}: topographic error", ours_order, ".4f", most=order)
    yield figure(f"final radius {radius}: quantization error", ours_fit, ".4f", most=fit)


@benchmark
def batch_narrow(data):
    """batch SOM, 20 x 20, 10 epochs, MNIST in 32 principal components"""
    yield from _batch(data.mnist_components()[0], 6, 5)


@benchmark
def batch_wide(data):
    """batch SOM, 20 x 20, 10 epochs, 784 pixels"""
    for name, X, *_ in data.pictures():
        yield from (f"{name}: {line}" for line in _batch(X, 6, 2))


@benchmark
def batch_large(data):
    """batch SOM, 100 x 100, 10 epochs, MNIST in 32 principal components"""
    X = data.mnist_components()[0]
    yield from _batch(X, 12, 2, side=100)
    fits = (functools.partial(SOM((n, n), n_epochs=10).fit, X) for n in (100, 200))
    smaller, larger = race(*fits, rounds=2)
    yield figure("200 x 200 over 100 x 100", larger.seconds / smaller.seconds, ".1f", most=4)


@benchmark
def online(data):
    """online SOM, 20 x 20, 60,000 steps, MNIST in 32 principal components"""
    from minisom import MiniSom

    narrow = data.mnist_components()[0]
    wide = narrow.astype(np.float64)
    settings = {
        "radius": 5,
        "final_radius": 5 / 3,
        "learning_rate": schedules.inverse_time(0.5, 0.5 / 3),
    }

    def with_minisom():
        som = MiniSom(20, 20, 32, sigma=5, learning_rate=0.5, random_seed=0)
        som.random_weights_init(wide)
        som.train(wide, len(wide), random_order=True)
        return som

    def ours(X):
        return lambda: SOM(
            (20, 20), algorithm="online", n_epochs=1, random_state=0, **settings
        ).fit(X)

    single, double, peer = race(ours(narrow), ours(wide), with_minisom, rounds=3)
    yield "float32: " + speedup(versioned("minisom"), single.seconds, peer.seconds, 20)
    yield "float64: " + speedup(versioned("minisom"), double.seconds, peer.seconds)
    theirs = SOM.from_weights(peer.answer.get_weights()).quantization_error(wide)
    yield figure(
        "quantization error over the peer's",
        single.answer.quantization_error(narrow) / theirs,
        ".3f",
    )


@benchmark
def default_quality(data):
    """SOM defaults, 20 x 20, beside the quantization error of a well-tuned MiniSom"""
    for name, X, tuned in (("wine", data.wine()[0], 1.575), ("letter", data.letter()[0], 1.861)):
        fit, order = _errors(SOM((20, 20)).fit(X), X)
        yield figure(f"{name}, quantization error", fit, ".3f", most=1.02 * tuned)
        yield figure(f"{name}, topographic error", order, ".3f", most=0.06)
