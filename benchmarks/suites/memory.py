"""Associative memories."""

import numpy as np

from benchmarks.harness import (
    benchmark,
    figure,
    first_call_seconds,
    race,
    require,
    speedup,
    versioned,
)
from hebbkit import CAM, Hopfield, ModernHopfield
from hebbkit.memory import capacity_curve, flip_bits


def _exact(recalled, stored):
    return (recalled == stored).all(axis=1).mean()


def _bipolar_digits(data, part="t10k"):
    return np.where(data.mnist(part)[0] > 127, np.float32(1), np.float32(-1))


@benchmark
def hopfield(data):
    """1,024 units, 80 patterns, 10,000 cues with 10% flips; hopfieldnetwork on 500, scaled"""
    from hopfieldnetwork import HopfieldNetwork

    patterns = np.random.default_rng(0).choice(np.float32([-1, 1]), (80, 1024))
    truth = np.tile(patterns, (125, 1))
    cues = flip_bits(truth, 0.1, 1)

    def settle(states):
        active = np.arange(len(states))
        for _ in range(20):
            old = states[active]
            # Through the patterns, which takes a sixth of the arithmetic of whole weights.
            new = (old @ patterns.T) @ patterns
            new -= np.float32(len(patterns) - 0.5) * old
            states[active] = np.copysign(np.float32(1), new, out=new)
            if not (active := active[(new != old).any(axis=1)]).size:
                break

    def with_numpy():
        states = cues.copy()
        for block in np.split(states, 10):
            settle(block)
        return states

    def with_hopfieldnetwork():
        network, states = HopfieldNetwork(1024), []
        network.train_pattern(patterns.T)
        for cue in cues[:500]:
            network.set_initial_neurons_state(cue.astype(np.float64))
            network.update_neurons(0, "async", run_max=True)
            states.append(network.S)
        return np.array(states)

    *ours, numpy = race(
        lambda: Hopfield("hebb", random_state=0).fit(patterns).recall(cues),
        lambda: Hopfield(random_state=0).fit(patterns).recall(cues),
        with_numpy,
    )
    (peer,) = race(with_hopfieldnetwork, rounds=1)
    for rule, timing in zip(("Hebb", "default"), ours, strict=True):
        best_peer = max(_exact(numpy.answer, truth), _exact(peer.answer, truth[:500]))
        require(_exact(timing.answer, truth) >= best_peer - 0.02, "fewer cues recalled")
        yield f"{rule} rule: " + speedup("a NumPy loop", timing.seconds, numpy.seconds, 5)
        yield f"{rule} rule: " + speedup(
            versioned("hopfieldnetwork"), timing.seconds, 20 * peer.seconds, 300
        )


@benchmark
def cam(data):
    """fit + search, 60,000 keys x 768 bits, 10,000 queries, k = 5"""
    import faiss

    rng = np.random.default_rng(0)
    keys, queries = (rng.integers(256, size=(n, 96), dtype=np.uint8) for n in (60_000, 10_000))

    def with_faiss():
        index = faiss.IndexBinaryFlat(768)
        index.add(keys)
        return index.search(queries, 5)

    ours, peer = race(lambda: CAM(packed=True).fit(keys).search(queries, 5), with_faiss)
    require(np.array_equal(ours.answer[0], peer.answer[0]), "distances differ from faiss's")
    yield speedup(versioned("faiss-cpu"), ours.seconds, peer.seconds, 3)


@benchmark
def modern_hopfield(data):
    """fit + recall, 10,000 MNIST digits, all cued with 10% flips"""
    digits = _bipolar_digits(data)
    cues = flip_bits(digits, 0.1, 0)

    def with_numpy():
        scores = cues @ digits.T
        scores -= scores.max(axis=1, keepdims=True)
        # Without the floor, subnormal weights would slow the second product several times.
        np.exp(np.maximum(scores, -60, out=scores), out=scores)
        return np.sign(scores @ digits / scores.sum(axis=1, keepdims=True))

    ours, peer = race(lambda: ModernHopfield().fit(digits).recall(cues), with_numpy)
    yield figure("exact", _exact(ours.answer, digits), ".2%", least=0.995)
    yield figure("exact with NumPy, one step", _exact(peer.answer, digits), ".2%")
    yield speedup("NumPy", ours.seconds, peer.seconds, 2)


@benchmark
def hopfield_digits(data):
    """defaults on MNIST thresholded at 127, 10% flips; mean and worst of 10 sets of digits"""
    digits = _bipolar_digits(data, "train")
    for count, target in ((100, 0.99), (200, 0.9), (300, None)):
        shares = [
            _exact(
                Hopfield(random_state=seed).fit(stored).recall(flip_bits(stored, 0.1, seed)), stored
            )
            for seed, stored in enumerate(np.split(digits[: 10 * count], 10))
        ]
        yield figure(
            f"{count} digits (worst {min(shares):.1%})", np.mean(shares), ".1%", least=target
        )


@benchmark
def hebb_capacity(data):
    """Hebb's rule, N = 2,000; theory for infinite N is 0.138"""
    loads = np.arange(0.11, 0.191, 0.01)
    curve = capacity_curve(Hopfield("hebb"), 2000, loads, random_state=0)
    yield from str(curve).splitlines()
    yield figure("load at which 10% of the patterns are lost", curve.capacity(0.9), ".3f")
    yield figure("load at which half are lost", curve.capacity(), ".3f")


@benchmark
def first_call(data):
    """import, fit and recall in a new process, in seconds"""
    for name in ("Hopfield()", "Hopfield('perceptron')", "ModernHopfield()", "CAM()", "BAM()"):
        cold, warm = first_call_seconds(
            "import hebbkit, numpy; X = numpy.random.default_rng(0).choice([-1, 1], (5, 100));"
            f"hebbkit.{name}.fit(X, X).recall(X)"
        )
        yield (
            figure(f"{name} cold", cold, ".1f", most=6) + "; " + figure("warm", warm, ".1f", most=2)
        )
