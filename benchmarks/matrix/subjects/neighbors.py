from sklearn import neighbors

from benchmarks.matrix.peers.neighbors import Faiss
from benchmarks.matrix.subject import Subject
from hebbkit import KNNClassifier, KNNRegressor
from hebbkit._data.blocks import select

_QUERIES = 1000


def _knn(model, peer, targets, metric="euclidean"):
    def rows(data):
        return data.bits if metric == "hamming" else data.X

    def fastest_peer(data):
        if metric != "hamming" and data.variant != "nan":
            return Faiss(5, metric)
        n_jobs = 1 if data.variant == "one-thread" else None
        return peer(5, metric=metric.replace("euclidean", "nan_euclidean"), n_jobs=n_jobs)

    return Subject(
        f"{model.__name__} {metric}",
        lambda data: model(5, metric=metric),
        "scikit-learn" if metric == "hamming" else "faiss, scikit-learn with NaN",
        fastest_peer,
        training=lambda data: (rows(data), getattr(data, targets)),
        queries=lambda data: select(rows(data), slice(_QUERIES)),
        row_work=lambda data: data.n_rows * data.n_features,
        passes=0,
        peer_rows=dict.fromkeys(
            ("kneighbors", "predict", "predict_proba"), 100 if metric == "hamming" else 1000
        ),
    )


SUBJECTS = [
    *(
        _knn(KNNClassifier, neighbors.KNeighborsClassifier, "labels", m)
        for m in ("euclidean", "manhattan", "cosine", "hamming")
    ),
    _knn(KNNRegressor, neighbors.KNeighborsRegressor, "numbers"),
]
