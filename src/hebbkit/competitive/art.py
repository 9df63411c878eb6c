"""Adaptive resonance without a teacher: clusters that are made as the data asks for them."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.sparse import csr_array
from sklearn.base import ClusterMixin

from hebbkit._base import params
from hebbkit._base.alphabet import TWO_VALUED, binarise, require_two_valued
from hebbkit._base.batch import Batch
from hebbkit._base.inputs import as_floats, check_rows
from hebbkit._base.large import rowwise
from hebbkit._base.state import Tensor
from hebbkit._base.traits import Traits
from hebbkit._engine.arrays import Array, read_only, round_up
from hebbkit._large import is_large
from hebbkit.competitive._art_base import FuzzyResonator, Resonator
from hebbkit.competitive._resonance import Rule, cluster_once

# Doubling the number of equal clusters must explain a further tenth of the variance.
_ENTROPY_PRICE = 0.15


class _Clusterer(ClusterMixin, Resonator):  # type: ignore[misc]
    _state: ClassVar[Any] = {"labels_": Tensor("int64", "rows")}

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Start afresh, and pass over the rows; by default until no weight changes."""
        return self._learn(X, None, partial=False)

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Go on, with one pass over these rows."""
        return self._learn(X, None, partial=True)

    def fit_predict(self, X: ArrayLike, y: Any = None) -> Array:
        """`fit`, and return each row's category."""
        self.fit(X)
        return self.predict(X) if is_large(X) else self.labels_.copy()

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the category that resonates with each row, or -1 if none does."""
        self._require_fitted()
        return self._search(self._check_input(X), is_vigilant=True)

    def _begin(self, batch: Batch) -> None:
        self.labels_ = np.zeros(0, np.int64)
        super()._begin(batch)

    def _label(self, batch: Batch, weighed: Batch, *, partial: bool) -> None:
        if not batch.is_large:
            self._prepare()
            self.labels_ = self._search(batch.X[batch.n_replayed :], is_vigilant=True)


class ART1(_Clusterer):
    r"""Clusters two-valued patterns. A category's template is the bits that its rows share.

    .. math:: T_j = \frac{L |x \wedge w_j|}{L - 1 + |w_j|}, \qquad
              \frac{|x \wedge w_j|}{|x|} \ge \rho, \qquad w_j \leftarrow x \wedge w_j

    Categories are tried in order of their choice T. The first that passes the vigilance test
    learns the row, and if none does the row founds a category (Carpenter and Grossberg, 1987).
    Blank rows have a category of their own.

    Parameters
    ----------
    vigilance : float from 0 to 1
        The share of a row's bits that the template must have. Higher gives more categories.
    L : float above 1
        Higher favours templates with more bits.
    max_categories : int, optional
        Once there are so many, a row that fits none is not learned.
    threshold : float, optional
        Reads any numbers as bits: on if above it.
    n_epochs : int or "auto"
        "auto" stops after an epoch that changes no weight, or after 100.

    Attributes
    ----------
    weights_ : bool array of shape (categories, features)
    labels_ : `predict` of the rows of the last ``fit`` or ``partial_fit``
    counts_ : how often each category has resonated, over all epochs

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]]
    >>> ART1(vigilance=0.7, n_epochs=1).fit(X).predict(X[1:])
    array([1, 0, 2])
    """

    _traits = Traits(takes_bits=True)
    _params: ClassVar[Any] = {"L": params.number(above=1, most=1e12)}
    _state: ClassVar[Any] = {
        "weights_": Tensor("bool", "categories features"),
        "alphabet_": TWO_VALUED,
    }
    learning_rate = 1.0

    def __init__(
        self,
        vigilance: float = 0.5,
        *,
        L: float = 2.0,
        max_categories: int | None = None,
        threshold: float | None = None,
        n_epochs: int | str = "auto",
        shuffle: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.vigilance = vigilance
        self.L = L
        self.max_categories = max_categories
        self.threshold = threshold
        self.n_epochs = n_epochs
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _read_bits(self, X: Any, *, reset: bool) -> tuple[Array, str]:
        X = check_rows(self, X, reset=reset)
        X = binarise(as_floats(X) if X.dtype.kind == "f" else X, self.threshold)
        return read_only(X == 1), require_two_valued(X, "ones" if reset else self.alphabet_)

    def _check_input(self, X: Any, *, reset: bool = False) -> Array:
        return self._read_bits(X, reset=reset)[0]

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        bits, alphabet = self._read_bits(X, reset=reset)
        self.alphabet_: str = alphabet
        return Batch(bits)

    def _count_warmup_rows(self) -> int:
        return 0

    def _initialise(self, batch: Batch) -> None:
        self.weights_ = np.zeros((0, self.n_features_in_), bool)
        self.counts_ = np.zeros(0, np.int64)

    def _rule(self) -> Rule:
        return Rule(True, float(self.L) - 1)

    def _code(self, X: Array) -> Array:
        packed = np.packbits(X, axis=1)
        words = np.zeros((len(X), round_up(packed.shape[1], 4)), np.uint8)
        words[:, : packed.shape[1]] = packed
        return words.view(np.int32)

    def _templates(self) -> Array:
        return self._code(self.weights_)

    def _keep(self, templates: Array, classes: Array) -> None:
        packed = np.ascontiguousarray(templates).view(np.uint8)
        self.weights_ = np.unpackbits(packed, axis=1, count=self.n_features_in_).astype(bool)

    def _needs(self, row_sizes: Array) -> Array:
        # 0.28 * 25 is a little above 7 in floats. A row that shares no bit would erase a template.
        needs = np.ceil(self.vigilance_ * row_sizes - 1e-9).astype(np.int64)
        return np.maximum(needs, row_sizes > 0)


class FuzzyART(_Clusterer, FuzzyResonator):
    r"""Clusters real numbers into boxes whose size the vigilance limits.

    .. math:: T_j = \frac{|I \wedge w_j|}{\alpha + |w_j|}, \qquad
              \frac{|I \wedge w_j|}{|I|} \ge \rho, \qquad
              w_j \leftarrow \beta (I \wedge w_j) + (1 - \beta) w_j

    I is ``(a, 1 - a)`` for a row a scaled by the bounds, and the wedge is the minimum. The search
    is that of `ART1` (Carpenter, Grossberg and Rosen, 1991).

    Parameters
    ----------
    vigilance : float from 0 to 1, or "auto"
        A box's mean side is at most ``1 - vigilance`` of the range. "auto" tries many values on
        a sample, and takes the one that explains the most variance for its clusters' entropy.
        The sample, with alike rows next to each other, then founds the first categories.
    alpha : float above 0
        The choice parameter. Higher favours small boxes over near ones.
    learning_rate : float up to 1, or a schedule
        Beta. At 1 a box grows at once to hold the row. A new category always starts at its row.
    bounds : (low, high), optional
        Numbers, or one for each column. By default, the range of the first data. They only set the
        scale: a row outside keeps its place, up to 15 ranges away, and is clipped beyond that.
    max_categories : int, optional
        Once there are so many, a row that fits none is not learned.
    n_epochs : int or "auto"
        "auto" stops after an epoch that changes no weight, or after 100.

    Attributes
    ----------
    weights_ : array of shape (categories, 2 * features), which ``boxes_`` gives in the data's units
    labels_ : `predict` of the rows of the last ``fit`` or ``partial_fit``
    counts_ : how often each category has resonated, over all epochs
    vigilance_, bounds_ : the values in use

    Examples
    --------
    >>> FuzzyART(0.8).fit([[0], [1], [9], [10]]).predict([[0.5], [9.5], [5], [40]])
    array([ 0,  1, -1, -1])
    """

    def _start_from(self, rows: Array, shares: Array) -> None:
        if len(rows) < 2 or self.max_categories is not None:
            super()._start_from(rows, shares)
            return
        # In a chance order, early boxes straddle groups that overlap, and the rest splinter. With
        # alike rows next to each other, a box fills with one group before the next group comes.
        order = leaves_list(ward(shares))
        rows = read_only(rows[order])
        super()._start_from(rows, shares[order])
        templates = cluster_once(rows, self.vigilance_, self._rule())[1]
        self.counts_ = np.zeros(len(templates), np.int64)
        self._keep(templates, np.zeros_like(self.counts_))

    def _auto_vigilance(self, rows: Array, shares: Array) -> float:
        # No fixed value will do: the window between splitting and merging clusters is narrow.
        sides = min(float(np.ptp(shares, axis=0).mean()), 1.0) * np.geomspace(0.95, 0.05, 60)
        centred, merits, counts = shares - shares.mean(axis=0), [], []
        for side in sides:
            labels = cluster_once(rows, 1 - side, self._rule())[0]
            merits.append(_merit(centred, labels))
            counts.append(labels.max() + 1)
            if counts[-1] > len(rows) / 2:
                break
        if max(merits) <= 0:
            # No clusters stand out, so cover the rows with a moderate number of boxes.
            return float(1 - sides[np.abs(np.array(counts) - 2 * np.sqrt(len(rows))).argmin()])
        # The middle of a run of equal merits leaves room for rows that the sample lacks.
        best = np.flatnonzero(np.array(merits) >= max(merits) - 1e-9)
        return float(1 - sides[best[(len(best) - 1) // 2]])


def _merit(centred: Array, labels: Array) -> float:
    """Return the share of variance that clusters explain, less a price for their entropy."""
    n_rows, counts = len(labels), np.bincount(labels)
    shares = counts[counts > 0] / n_rows
    if not 1 < len(shares) < n_rows:
        return 0.0
    sums = csr_array((np.ones(n_rows), labels, np.arange(n_rows + 1))).T @ centred
    between = (np.square(sums).sum(axis=1) / np.maximum(counts, 1)).sum()
    unexplained = (1 - between / np.vdot(centred, centred)) * (n_rows - 1) / (n_rows - len(shares))
    return float(1 - unexplained + _ENTROPY_PRICE * shares @ np.log(shares))
