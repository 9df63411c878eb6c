"""Nearest neighbours. A time beside a peer's is of fit + predict with k = 5."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import benchmark, figure, race, require, speedup, versioned
from hebbkit import KNNClassifier
from hebbkit._engine.nearest import Nearest
from hebbkit.neighbors import hart_condense, wilson_edit

K = 5


def _with_faiss(X, y, queries):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    votes = y[index.search(queries, K)[1]]
    return (votes[:, :, None] == np.arange(y.max() + 1)).sum(axis=1).argmax(axis=1)


def _with_sklearn(X, y, queries):
    return KNeighborsClassifier(K, n_jobs=-1).fit(X, y).predict(queries)


PEERS = {"faiss-cpu": _with_faiss, "scikit-learn": _with_sklearn}


def _against(peers, X, y, queries, target, budget=3.0):
    ours, *theirs = race(
        lambda: KNNClassifier(K).fit(X, y).predict(queries),
        *(lambda peer=peer: PEERS[peer](X, y, queries) for peer in peers),
        rounds=3,
        budget=budget,
    )
    # The peers break tied votes in another way.
    is_clear = KNNClassifier(K).fit(X, y).predict_proba(queries).max(axis=1) > 0.5
    for peer, timing in zip(peers, theirs, strict=True):
        require((ours.answer == timing.answer)[is_clear].mean() > 0.995, f"{peer} disagrees")
        yield speedup(versioned(peer), ours.seconds, timing.seconds, target)


def _random(n_features, n_rows, n_queries):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + n_queries, n_features), np.float32)
    return X[:n_rows], rng.integers(2, size=n_rows), X[n_rows:]


@benchmark
def pictures(data):
    """784 pixels as float32: 60,000 digits or 50,000 photographs, and 10,000 queries"""
    for name, X, y, queries, _ in data.pictures():
        for line in _against(PEERS, X, y, queries, target=8):
            yield f"{name}: {line}"


@benchmark
def embeddings(data):
    """normalised embeddings, of which 5,000 are queries"""
    for name, rows in data.embeddings():
        X, y = rows[5000:], np.arange(len(rows) - 5000) % 2
        for line in _against(PEERS, X, y, rows[:5000], target=4):
            yield f"{name}, {len(X):,} x {X.shape[1]}: {line}"


@benchmark
def components(data):
    """MNIST in 32 principal components, 10,000 queries"""
    train, test = data.mnist_components()
    yield from _against(PEERS, train, data.mnist()[1], test, target=2)


@benchmark
def incompressible(data):
    """20,000 rows of Gaussian noise, 4,000 queries"""
    for n_features, target in ((16, 2), (128, 4), (784, 2)):
        for line in _against(PEERS, *_random(n_features, 20_000, 4_000), target=target):
            yield f"{n_features} features: {line}"


@benchmark
def few_features(data):
    """60,000 rows of Gaussian noise, 10,000 queries"""
    for n_features in (2, 3, 5, 8):
        for line in _against(PEERS, *_random(n_features, 60_000, 10_000), target=1, budget=1):
            yield f"{n_features} features: {line}"


@benchmark
def arithmetic_rate(data):
    """the nearest prototype at 32 features, beside NumPy's float32 product of the same matrices"""
    square = np.ones((2048, 2048), np.float32)
    (peak,) = race(lambda: square @ square)
    yield f"NumPy on square matrices: {2e-9 * len(square) ** 3 / peak.seconds:.0f} GFLOP/s"
    for n_prototypes, n_queries in ((400, 100_000), (10_000, 10_000)):
        prototypes, _, queries = _random(32, n_prototypes, n_queries)
        products = np.empty((n_queries, n_prototypes), np.float32)
        ours, product = race(
            lambda W=prototypes, X=queries: Nearest(W).search(X, 1, None)[1][:, 0],
            lambda W=prototypes, X=queries, out=products: np.matmul(X, W.T, out=out),
        )
        scores = np.vecdot(prototypes, prototypes) - 2 * products[:1000]
        require((ours.answer[:1000] == scores.argmin(axis=1)).mean() > 0.995, "another winner")
        rate, least = (2e-9 * 32 * products.size / timing.seconds for timing in (ours, product))
        yield figure(f"{n_prototypes:,} prototypes, GFLOP/s", rate, ".0f", least=least)


@benchmark
def editing(data):
    """The 1-NN rule on MNIST pixels, from all rows and from fewer"""
    (train, labels), (test, truth) = data.mnist(), data.mnist("t10k")

    def error(kept):
        return 1 - KNNClassifier(1).fit(train[kept], labels[kept]).score(test, truth)

    yield figure("error from all rows", round(error(slice(None)), 4), ".2%", most=0.0309)
    for choose in (hart_condense, wilson_edit):
        ((seconds, kept),) = race(lambda choose=choose: choose(train, labels), rounds=2)
        yield f"{choose.__name__}: {len(kept):,} rows in {seconds:.1f} s, error {error(kept):.2%}"
