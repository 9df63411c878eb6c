"""Classification by the vote of the k nearest stored rows."""

from typing import Any, Self

import numpy as np

from hebbkit._base import class_weights, params
from hebbkit._base.large import rowwise
from hebbkit._base.scores import ClassifierMixin
from hebbkit._base.state import Tensor
from hebbkit._base.targets import CLASSIFIER_STATE, encode_labels
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.neighbors import _votes
from hebbkit.neighbors._base import Neighbors
from hebbkit.neighbors._groups import Found, Groups


class KNNClassifier(ClassifierMixin, Neighbors):
    r"""The k-nearest-neighbour rule (Fix and Hodges, 1951; Cover and Hart, 1967).

    .. math:: P(c \mid x) = \sum_{i \in N_k(x)} w_i \, [y_i = c] \Big/ \sum_{i \in N_k(x)} w_i

    The neighbours are exactly those of a float64 brute-force search. All rows at the k-th
    distance share the votes that are left, and a tied vote goes to the class with the nearest
    member. Rows with NaN are compared on the features that both have, and a row that shares none
    with any stored row gets the frequencies of the classes.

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
    class_weight : None, "balanced" or dict
        Multiplies each class's votes.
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

    _params = {"class_weight": class_weights.CLASS_WEIGHT}
    _state = {
        **CLASSIFIER_STATE,
        "labels_": Tensor("int64", "rows", indexes="classes"),
        "classes_declared_": params.FLAG,
    }
    _answers = "labels_"

    classes_: Array
    labels_: Array
    classes_declared_: bool

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: str = "uniform",
        metric: str = "euclidean",
        bandwidth: float | str = "auto",
        max_neighbors: int = 30,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            metric=metric,
            bandwidth=bandwidth,
            max_neighbors=max_neighbors,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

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
        shares = np.empty((n_rows, n_classes))
        for rows, found, weights in self._weighted(X):
            poll = self._poll(rows, found, weights)
            part, winners = _votes.share(poll), _votes.elect(poll)
            if (tied := np.flatnonzero(part.argmax(axis=1) != winners)).size:
                part[tied, winners[tied]] = np.nextafter(part[tied].max(axis=1), 2)
            shares[rows] = part
        return shares

    def _winners(self, X: Array | None) -> Array:
        winners = np.empty(self._count_queries(X), np.int64)
        for rows, found, weights in self._weighted(X):
            winners[rows] = _votes.elect(self._poll(rows, found, weights))
        return winners

    def _poll(self, rows: Array, found: Found, weights: Array) -> _votes.Poll:
        ballots, totals = self._tallied()
        own_labels = self.labels_[rows[: len(found.own)]]
        by_class, frequencies = np.ones(len(totals)), totals / len(self.labels_)
        if self.class_weight is not None:
            by_class = class_weights.resolve(self.class_weight, self.classes_.tolist(), totals)
            frequencies = by_class * totals / ((by_class @ totals) or 1)
        return _votes.Poll(found, weights, ballots, own_labels, by_class, frequencies)

    def _tally(self, groups: Groups) -> tuple[_votes.Ballots, Array]:
        n_classes, labels, counts = len(self.classes_), self.labels_, groups.sizes
        starts = np.arange(len(labels) + 1)
        if groups.are_merged:
            pairs, counts = np.unique(groups.of_rows * n_classes + labels, return_counts=True)
            owners, labels = np.divmod(pairs, n_classes)
            starts = owners.searchsorted(np.arange(len(groups.sizes) + 1))
        ballots = _votes.Ballots(*map(read_only, (starts, labels, counts)))
        return ballots, np.bincount(self.labels_, minlength=n_classes)

    def _loss(self, rows: Array, found: Found, weights: Array) -> float:
        poll = self._poll(rows, found, weights)
        truth = poll.own_labels
        mistakes = poll.class_weights[truth] @ (_votes.elect(poll) != truth)
        return float(
            mistakes * len(self.labels_) / ((poll.class_weights @ self._tallied()[1]) or 1)
        )

    def _learn_blocks(self, blocks: Any, *, is_fresh: bool, partial: bool, **options: Any) -> None:
        if isinstance(self.class_weight, str):
            raise ValueError("For rows that are distributed, give class_weight as a dict.")
        super()._learn_blocks(blocks, is_fresh=is_fresh, partial=partial, **options)

    def _check_answers(self, X: Array, y: Any, *, reset: bool, **options: Any) -> Array:
        classes, before = options.get("classes"), None if reset else self.classes_
        self.classes_declared_ = classes is not None or (not reset and self.classes_declared_)
        grow = not self.classes_declared_
        labels = encode_labels(self, X, y, reset=reset, classes=classes, grow=grow)
        if before is not None and len(before) < len(self.classes_):
            self.labels_ = encode_labels(self, before, before, reset=False)[self.labels_]
        return labels
