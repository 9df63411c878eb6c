import functools

from sklearn import linear_model
from sklearn.neural_network import MLPClassifier, MLPRegressor

import hebbkit
from benchmarks.matrix.cells import PLACES
from benchmarks.matrix.data import N_CLASSES
from benchmarks.matrix.peers.filters import Padasip
from benchmarks.matrix.subject import Subject

_EPOCHS, _NETWORK_EPOCHS, _HIDDEN = 5, 2, 64
_LINEAR = (
    (hebbkit.Perceptron, linear_model.Perceptron, "labels"),
    (
        hebbkit.DeltaClassifier,
        functools.partial(linear_model.SGDClassifier, "log_loss"),
        "labels",
    ),
    (hebbkit.DeltaRegressor, linear_model.SGDRegressor, "numbers"),
)
_NETWORKS = (
    (hebbkit.BackpropClassifier, MLPClassifier, "labels"),
    (hebbkit.BackpropRegressor, MLPRegressor, "numbers"),
)


def _training(targets):
    return lambda data: (data.X, getattr(data, targets))


def _linear(model, peer, targets):
    def build_peer(data):
        # Threads take one class each, which pays only on more than a little data.
        is_parallel = targets == "labels" and data.variant != "one-thread" and data.n_rows > 1000
        threads = {"n_jobs": -1} if is_parallel else {}
        return peer(max_iter=_EPOCHS, tol=None, random_state=0, **threads)

    return Subject(
        model.__name__,
        lambda data: model(n_epochs=_EPOCHS, random_state=0),
        "scikit-learn",
        build_peer,
        training=_training(targets),
        row_work=lambda data: data.n_features * (N_CLASSES if targets == "labels" else 1),
        passes=_EPOCHS,
    )


def _network(model, peer, targets):
    def size(data):
        return min(200, data.n_rows)

    return Subject(
        model.__name__,
        lambda data: model(
            _HIDDEN, batch_size=size(data), n_epochs=_NETWORK_EPOCHS, random_state=0
        ),
        "scikit-learn",
        lambda data: peer(
            hidden_layer_sizes=_HIDDEN,
            batch_size=size(data),
            max_iter=_NETWORK_EPOCHS,
            random_state=0,
        ),
        training=_training(targets),
        row_work=lambda data: _HIDDEN * (data.n_features + N_CLASSES),
        passes=2 * _NETWORK_EPOCHS,
        peer_rows={"fit": 100_000},
    )


def _defaults(model, peer, targets):
    reason = "each side picks its own epochs, which is what a first try on little data meets"
    return Subject(
        f"{model.__name__} default",
        lambda data: model(random_state=0),
        "scikit-learn",
        lambda data: peer(random_state=0),
        training=_training(targets),
        left_out=dict.fromkeys(set(PLACES) - {"tiny"}, reason),
    )


def _filter(rule):
    return Subject(
        f"AdaptiveFilter {rule}",
        lambda data: hebbkit.AdaptiveFilter(rule=rule),
        "padasip",
        lambda data: Padasip(rule, data.n_features),
        training=_training("numbers"),
        peer_rows={"fit": 2000, "partial_fit": 2000},
        left_out={"wide": "a step takes the square of the width"} if rule == "rls" else {},
    )


SUBJECTS = [
    *(_linear(*pair) for pair in _LINEAR),
    *(_network(*pair) for pair in _NETWORKS),
    *(_defaults(*pair) for pair in _LINEAR + _NETWORKS),
    *map(_filter, ("lms", "nlms", "rls")),
]
