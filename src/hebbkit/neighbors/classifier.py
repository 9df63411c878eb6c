"""Classification by the vote of the k nearest stored rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from hebbkit._base import params
from hebbkit._base.large import rowwise
from hebbkit._base.state import Tensor
from hebbkit._base.targets import CLASSIFIER_STATE, encode_labels
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.neighbors import _votes
from hebbkit.neighbors._base import Neighbors


class KNNClassifier(ClassifierMixin, Neighbors):  # type: ignore[misc]
    r"""The k-nearest-neighbour rule (Fix and Hodges, 1951; Cover and Hart, 1967).

    .. math:: P(c \mid x) = \sum_{i \in N_k(x)} w_i \, [y_i = c] \Big/ \sum_{i \in N_k(x)} w_i

    The neighbours are exactly those of a float64 brute-force search. A tied vote goes to the class
    with the nearest member. Rows with NaN are compared on the features that both have, and a row
    that shares none with any stored row gets the frequencies of the classes.

    Parameters
    ----------
    n_neighbors : int or "auto"
        k, or all rows while fewer are stored. "auto" takes the best leave-one-out score.
    weights : "uniform", "distance" or "gaussian"
        w is 1, 1 / d, or exp(-d^2 / 2h^2). With "distance", exact matches share all the weight.
    metric : "euclidean", "manhattan", "cosine" or "hamming"
    bandwidth : float or "auto"
        h. "auto" is half the median distance from a stored row to its k-th neighbour.
    max_neighbors : int
        The largest k that "auto" tries.
    n_jobs : int or None
        Threads.

    Attributes
    ----------
    rows_ : array of shape (rows, features)
        The memory. Wide rows of whole numbers from 0 to 255 are kept as uint8.
    labels_ : array of shape (rows,)
        Each row's place in ``classes_``.

    Examples
    --------
    >>> model = KNNClassifier(2).fit([[0], [3]], ["near", "far"])
    >>> model.predict([[1]]).tolist()
    ['near']
    """

    _state = {
        **CLASSIFIER_STATE,
        "labels_": Tensor("int64", "rows", indexes="classes"),
        "classes_declared_": params.FLAG,
    }
    _answers = "labels_"

    classes_: Array
    labels_: Array
    classes_declared_: bool

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Store more rows. New labels join ``classes_``, unless ``classes`` has declared all."""
        return self._learn(X, y, partial=True, classes=classes)

    @rowwise
    def predict(self, X: Any) -> Array:
        """Return each row's class. With None, predict each stored row from the others."""
        winners = self._winners(self._check_queries(X))
        return self.classes_[winners]

    @rowwise
    def predict_proba(self, X: Any) -> Array:
        """Return each class's share of the vote, in the order of ``classes_``.

        The largest is always the class that `predict` gives: if need be, the winner of a tie is
        raised in its last bit.
        """
        X = self._check_queries(X)
        n_rows, n_classes = self._count_queries(X), len(self.classes_)
        require_memory(8.0 * n_rows * n_classes, "The probabilities", "Ask in batches.")
        shares = np.zeros((n_rows, n_classes))
        for rows, weights, indices in self._weighted(X):
            part, winners = shares[rows], self._elect(weights, indices)
            _votes.share(weights, indices, read_only(self.labels_), self._summary(), part)
            if (tied := np.flatnonzero(part.argmax(axis=1) != winners)).size:
                part[tied, winners[tied]] = np.nextafter(part[tied].max(axis=1), 1)
        return shares

    def _winners(self, X: Array | None) -> Array:
        return np.concatenate([self._elect(*found) for _, *found in self._weighted(X)])

    def _elect(self, weights: Array, indices: Array) -> Array:
        commonest = int(self._summary().argmax())
        labels = read_only(self.labels_)
        return _votes.elect(weights, indices, labels, len(self.classes_), commonest)

    def _summarise(self) -> Array:
        return np.bincount(self.labels_, minlength=len(self.classes_)) / len(self.labels_)

    def _loss(self, rows: slice, weights: Array, indices: Array) -> float:
        return float(np.count_nonzero(self._elect(weights, indices) != self.labels_[rows]))

    def _check_answers(self, X: Array, y: Any, *, reset: bool, **options: Any) -> Array:
        classes, before = options.get("classes"), None if reset else self.classes_
        self.classes_declared_ = classes is not None or (not reset and self.classes_declared_)
        grow = not self.classes_declared_
        labels = encode_labels(self, X, y, reset=reset, classes=classes, grow=grow)
        if before is not None and len(before) < len(self.classes_):
            self.labels_ = encode_labels(self, before, before, reset=False)[self.labels_]
        return labels
