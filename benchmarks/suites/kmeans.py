"""Vector quantization in batches, which is k-means. Each side makes its own default start."""

import functools

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.harness import benchmark, figure, race, speedup, versioned
from hebbkit import VectorQuantizer

N_UNITS, N_EPOCHS = 1024, 10


def _ours(X):
    return VectorQuantizer(N_UNITS, n_epochs=N_EPOCHS, random_state=0).fit(X).weights_


def _with_faiss(X):
    import faiss

    kmeans = faiss.Kmeans(X.shape[1], N_UNITS, niter=N_EPOCHS, min_points_per_centroid=1)
    kmeans.train(X)
    return kmeans.centroids


def _with_superkmeans(X):
    from superkmeans import SuperKMeans

    return SuperKMeans(N_UNITS, X.shape[1], iters=N_EPOCHS, sampling_fraction=1.0).train(X)


PEERS = {"faiss-cpu": _with_faiss, "superkmeans": _with_superkmeans}


def _error(X, centres):
    return np.square(pairwise_distances_argmin_min(X, centres)[1], dtype=float).mean()


def _against_peers(name, X):
    ours, *theirs = race(*(functools.partial(f, X) for f in (_ours, *PEERS.values())), rounds=3)
    error = _error(X, ours.answer)
    for peer, timing in zip(PEERS, theirs, strict=True):
        yield f"{name}: " + speedup(versioned(peer), ours.seconds, timing.seconds, 2)
        ratio = error / _error(X, timing.answer)
        yield figure("    squared error over the peer's", ratio, ".3f", most=1)


@benchmark
def pictures(data):
    """1,024 centres, 10 epochs, 784 pixels and MNIST's 32 principal components"""
    for name, X, *_ in data.pictures():
        yield from _against_peers(name, X)
    yield from _against_peers("MNIST-32", data.mnist_components()[0])


@benchmark
def embeddings(data):
    """1,024 centres, 10 epochs, normalised embeddings"""
    for name, X in data.embeddings():
        yield from _against_peers(name, X)
