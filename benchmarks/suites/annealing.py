"""Max-Cut and QUBO."""

import time

import numpy as np
import scipy.sparse

from benchmarks.harness import benchmark, figure, race, require, speedup, versioned
from hebbkit.io import read_gset, read_qbsolv
from hebbkit.optimize import max_cut, solve_qubo

# The best known value, and the share of it to reach.
CUTS = {
    "G1": (11624, 1),
    "G11": (564, 1),
    "G14": (3064, 0.999),
    "G22": (13359, 0.999),
    "G55": (10299, 0.997),
    "G81": (14060, 0.99),
}
QUBOS = {50: 2098, 100: 7970, 250: 45607, 500: 116586, 1000: 371438}


def _against_peers(name, W):
    import dimod
    import openjij
    from dwave.samplers import SimulatedAnnealingSampler

    edges = scipy.sparse.triu(W).tocoo()
    bqm = dimod.BQM.from_numpy_vectors(np.zeros(W.shape[0]), (*edges.coords, edges.data), 0, "SPIN")
    budget = {"num_reads": 64, "num_sweeps": 1000}
    ours, *peers = race(
        lambda: max_cut(W, n_reads=64, n_sweeps=2000, random_state=0),
        lambda: openjij.SASampler().sample(bqm, sparse=True, **budget),
        lambda: SimulatedAnnealingSampler().sample(bqm, **budget),
        rounds=2,
    )
    means = [(edges.sum() - peer.answer.record.energy.mean()) / 2 for peer in peers]
    fastest = int(np.argmin([peer.seconds for peer in peers]))
    label = versioned(("openjij", "dwave-samplers")[fastest])
    yield figure(f"{name}, mean cut", ours.answer.values.mean(), ".1f", least=max(means))
    yield f"{name}: " + speedup(label, ours.seconds, peers[fastest].seconds, 10)


@benchmark
def equal_quality(data):
    """64 reads: our 2,000 sweeps against the peers' 1,000, whose better mean cut is the target"""
    for name in list(CUTS)[:5]:
        yield from _against_peers(name, read_gset(data.path(f"gset/{name}.txt")))


@benchmark
def ten_seconds(data):
    """Max-Cut with a time limit of 10 s"""
    max_cut({(0, 1): 1})
    for name, (best, share) in CUTS.items():
        W, began = read_gset(data.path(f"gset/{name}.txt")), time.perf_counter()
        cut = max_cut(W, time_limit=10, random_state=0)
        seconds = time.perf_counter() - began
        require(cut.value == (W.sum() - cut.state @ W @ cut.state) / 4, "the value is not the cut")
        yield figure(
            f"{name}, {cut.value:.0f} in {seconds:.1f} s", cut.value / best, ".2%", least=share
        )


@benchmark
def qubo(data):
    """Beasley's instances, maximised with a time limit of 1 s"""
    for size, best in QUBOS.items():
        Q = read_qbsolv(data.path(f"bqp/bqp{size}_1.qubo"))
        found = solve_qubo(Q, maximize=True, time_limit=1, random_state=0)
        yield figure(f"bqp{size}_1", found.value, ".0f", least=best)
