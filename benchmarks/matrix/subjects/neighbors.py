from sklearn import neighbors

from benchmarks.matrix.subject import Subject
from hebbkit import KNNClassifier, KNNRegressor
from hebbkit._large.blocks import select

_QUERIES = 1000


def _knn(model, peer, targets, metric="euclidean"):
    def rows(data):
        return data.bits if metric == "hamming" else data.X

    def peer_metric(data):
        return "nan_euclidean" if data.variant == "nan" and metric == "euclidean" else metric

    return Subject(
        f"{model.__name__} {metric}",
        lambda data: model(5, metric=metric),
        "scikit-learn",
        lambda data: peer(
            5, metric=peer_metric(data), n_jobs=1 if data.variant == "one-thread" else None
        ),
        training=lambda data: (rows(data), getattr(data, targets)),
        queries=lambda data: select(rows(data), slice(_QUERIES)),
        row_work=lambda data: data.n_rows * data.n_features,
        passes=0,
        peer_rows=dict.fromkeys(
            ("kneighbors", "predict", "predict_proba"), 1000 if metric == "euclidean" else 100
        ),
    )


SUBJECTS = [
    *(
        _knn(KNNClassifier, neighbors.KNeighborsClassifier, "labels", m)
        for m in ("euclidean", "manhattan", "cosine", "hamming")
    ),
    _knn(KNNRegressor, neighbors.KNeighborsRegressor, "numbers"),
]
