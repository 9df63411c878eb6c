"""Classification by the vote of the k nearest stored rows."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed
from hebbkit._core.rowwise import rowwise
from hebbkit._core.scores import ClassifierMixin
from hebbkit._data import Blocks, class_weights
from hebbkit._data.class_weights import ClassWeight
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._ops.neighbors import LabelCounts, Votes, count_labels, probabilities, winning_classes
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import derived_without_blas
from hebbkit._train.steps import Notes, Steps
from hebbkit.neighbors._base import Neighbors
from hebbkit.neighbors._search import StoredRows, Weighted, count_queries


class RowsWithLabels(StoredRows):
    """Stored rows, each with its place among the classes."""

    labels: Annotated[Array, Tensor("int64", "rows", indexes="classes")]

    @derived_without_blas
    def label_counts(self) -> LabelCounts:
        """The labels in each group of equal rows."""
        return count_labels(self.groups, self.labels)

    @derived_without_blas
    def _sizes(self) -> Array:
        return np.bincount(self.labels)

    def class_sizes(self, n_classes: int) -> Array:
        """Return the rows in each class. A declared class may have none."""
        sizes = np.zeros(n_classes, np.int64)
        sizes[: len(self._sizes)] = self._sizes
        return sizes


def store(state: RowsWithLabels, steps: Steps) -> Notes:
    """Append each row, and its label."""
    new = slice(steps.start, steps.stop)
    state.rows = state.room.append("rows", state.rows, steps.rows.X[new])
    state.labels = state.room.append("labels", state.labels, steps.rows.targets[new])
    return {}


def vote(state: RowsWithLabels, near: Weighted, classes: Array, class_weight: ClassWeight) -> Votes:
    """Give each neighbour's class the neighbour's weight, times the weight of the class."""
    sizes = state.class_sizes(len(classes))
    by_class, frequencies = np.ones(len(sizes)), sizes / len(state.labels)
    if class_weight is not None:
        by_class = class_weights.resolve(class_weight, classes.tolist(), sizes)
        frequencies = by_class * sizes / ((by_class @ sizes) or 1)
    own_labels = state.labels[near.own_rows]
    return Votes(near.found, near.weights, state.label_counts, own_labels, by_class, frequencies)


def count_mistakes(
    state: RowsWithLabels, near: Weighted, classes: Array, class_weight: ClassWeight
) -> float:
    """Count the stored rows that lose their vote, by class weights whose mean over rows is 1."""
    votes = vote(state, near, classes, class_weight)
    truth, by_class = votes.own_labels, votes.class_weights
    mistakes = by_class[truth] @ (winning_classes(votes) != truth)
    total_weight = by_class @ state.class_sizes(len(classes))
    return float(mistakes * len(state.labels) / (total_weight or 1))


@dataclass(eq=False, repr=False)
class KNNClassifier(ClassifierMixin, Neighbors[RowsWithLabels]):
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
    device : str or torch.device, optional
        Searches on this PyTorch device, such as "cuda".

    Attributes
    ----------
    rows_ : array of shape (rows, features)
        The memory. Wide rows of whole numbers from 0 to 255 are kept as uint8.
    labels_ : array of shape (rows,)
        Each row's place in ``classes_``.

    Notes
    -----
    Answers do not depend on the order of the rows, and copies of a row are searched once. A vote
    that is still tied goes to the first class. "hamming" is the share of features that differ. With
    NaN, the sum over the shared features is scaled up to the full width, and a neighbour that
    shares none has no vote.

    "auto" takes the smallest k with the best score: the accuracy, or in a regressor the R^2
    averaged over outputs. The automatic bandwidth is measured on at most 1,024 rows, and leaves out
    zeros. Under Gaussian weights, a very distant query gets the answer of its nearest row.

    Under "auto", ``n_neighbors_`` is the chosen k, and ``loo_scores_`` has the score of each k from
    1 up. `partial_fit` gives the same result as one `fit`. If you predict between small batches,
    give k as a number, because "auto" searches again after each batch.

    References
    ----------
    Fix and Hodges (1951). Discriminatory analysis. Nonparametric discrimination: consistency
    properties. Report 4, USAF School of Aviation Medicine.

    Cover and Hart (1967). Nearest neighbor pattern classification. *IEEE Trans. Information Theory*
    13, 21-27.

    Examples
    --------
    >>> model = KNNClassifier(2).fit([[0], [3]], ["near", "far"])
    >>> model.predict([[1]]).tolist()
    ['near']
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    _state_type = RowsWithLabels

    classes_ = Exposed[Array]("domain")
    labels_ = Exposed[Array]()

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Store more rows. New labels join ``classes_``, unless ``classes`` has declared all."""
        return self._learn(Data(X, y, None, classes), partial=True)

    @rowwise
    def predict(self, X: ArrayLike | None) -> Array:
        """Classify each row. With None, classify each stored row by the others.

        Returns
        -------
        array of shape (rows,)
        """
        state, X = self._read_queries(X)
        classes, winners = self._domain.classes, np.empty(count_queries(state, X), np.int64)
        for near in self._neighbors(state, X):
            winners[near.places] = winning_classes(vote(state, near, classes, self.class_weight))
        return classes[winners]

    @rowwise
    def predict_proba(self, X: ArrayLike | None) -> Array:
        """Give each class's share of the vote.

        Returns
        -------
        array of shape (rows, classes)
            In the order of ``classes_``. The largest is always the class that `predict` gives: if
            need be, the winner of a tie is raised in its last bit.
        """
        state, X = self._read_queries(X)
        classes, n_queries = self._domain.classes, count_queries(state, X)
        require_memory(8.0 * n_queries * len(classes), "The probabilities", "Ask in batches.")
        result = np.empty((n_queries, len(classes)))
        for near in self._neighbors(state, X):
            votes = vote(state, near, classes, self.class_weight)
            part, winners = probabilities(votes), winning_classes(votes)
            if (tied := np.flatnonzero(part.argmax(axis=1) != winners)).size:
                part[tied, winners[tied]] = np.nextafter(part[tied].max(axis=1), 2)
            result[near.places] = part
        return result

    def _read(self, data: Data, domain: Domain, state: RowsWithLabels | None) -> Rows:
        X = self._read_rows(data.X, domain)
        domain.classes_declared |= data.classes is not None
        labels = domain.read_labels(X, data.y, data.classes, grow=not domain.classes_declared)
        return Rows(X, labels)

    def _start(self, rows: Rows, run: Run) -> RowsWithLabels:
        return RowsWithLabels(rows=rows.X[:0], labels=rows.targets[:0], metric=self.metric)

    def _train(self, state: RowsWithLabels, rows: Rows, run: Run) -> None:
        classes = run.domain.classes
        loss = functools.partial(count_mistakes, classes=classes, class_weight=self.class_weight)
        self._store(state, rows, run, store, loss)

    def _leave_in_blocks(self, blocks: Blocks, data: Data, *, is_fresh: bool) -> None:
        if isinstance(self.class_weight, str):
            raise ValueError("For rows that are distributed, give class_weight as a dict.")
        super()._leave_in_blocks(blocks, data, is_fresh=is_fresh)
