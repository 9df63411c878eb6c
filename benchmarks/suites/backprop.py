"""Backpropagation."""

import functools
import itertools
import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.harness import benchmark, figure, race, require, speedup, versioned
from hebbkit import BackpropClassifier

BATCH, RATE = 200, 0.001


def _ours(X, y, hidden, n_epochs):
    settings = {"batch_size": BATCH, "learning_rate": RATE, "n_epochs": n_epochs}
    return BackpropClassifier(hidden, random_state=0, **settings).fit(X, y).predict


def _with_sklearn(X, y, hidden, n_epochs):
    model = MLPClassifier(hidden, batch_size=BATCH, max_iter=n_epochs, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y).predict


def _with_torch(X, y, hidden, n_epochs):
    import torch

    torch.manual_seed(0)
    rows, labels = torch.from_numpy(X), torch.tensor(y, dtype=torch.int64)
    sizes, layers = (X.shape[1], *hidden, int(y.max()) + 1), []
    for n_in, n_out in itertools.pairwise(sizes):
        layers += [torch.nn.Linear(n_in, n_out), torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers[:-1])
    adam = torch.optim.Adam(network.parameters(), RATE, fused=True)
    for _ in range(n_epochs):
        for batch in torch.randperm(len(rows)).split(BATCH):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(network(rows[batch]), labels[batch]).backward()
            adam.step()
    return lambda test: network(torch.from_numpy(test)).argmax(dim=1).numpy()


PEERS = {"scikit-learn": _with_sklearn, "torch": _with_torch}


def _against_peers(data, hidden, n_epochs):
    for name, X, y, test, truth in data.pictures():
        fits = (functools.partial(f, X, y, hidden, n_epochs) for f in (_ours, *PEERS.values()))
        ours, *theirs = race(*fits, rounds=3, budget=8)
        accuracy = (ours.answer(test) == truth).mean()
        for peer, timing in zip(PEERS, theirs, strict=True):
            peer_accuracy = (timing.answer(test) == truth).mean()
            require(accuracy > peer_accuracy - 0.02, f"less accurate than {peer}")
            line = speedup(versioned(peer), ours.seconds, timing.seconds, 2)
            yield f"{name}: {line}; {accuracy:.1%} right against {peer_accuracy:.1%}"


@benchmark
def narrow(data):
    """784-100-10, batches of 200, Adam at 0.001, float32, 5 epochs"""
    yield from _against_peers(data, (100,), 5)


@benchmark
def wide(data):
    """784-1024-512-10, batches of 200, Adam at 0.001, float32, one epoch"""
    yield from _against_peers(data, (1024, 512), 1)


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
