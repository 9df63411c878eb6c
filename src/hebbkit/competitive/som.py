"""The self-organising map."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning

from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.large import rowwise
from hebbkit._base.learner import LearningRate
from hebbkit._base.state import Tensor
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.metrics import unit_rows
from hebbkit._engine.nearest import Nearest
from hebbkit.competitive._cells import gather
from hebbkit.competitive._map import Map
from hebbkit.competitive._quantizer import Quantizer
from hebbkit.competitive._seeding import best_prototypes


class SOM(Quantizer, Map):
    r"""A grid of prototypes that folds itself into the data, keeping neighbours alike.

    .. math:: \Delta w_i = \eta \, h(d_{ic}) \, (x - w_i) \quad \text{online}, \qquad
              w_i = \frac{\sum_x h(d_{ic}) \, x}{\sum_x h(d_{ic})} \quad \text{in a batch}

    c is the unit nearest to x, and :math:`d_{ic}` the distance on the grid (Kohonen, 1982). A row
    with NaN is compared and learned on the features that it has.

    Parameters
    ----------
    shape : (rows, columns) or int, optional
        One number is a chain. By default about :math:`5 \sqrt n` units, at most 1,600,
        with sides in the proportions of the data.
    n_clusters : int, optional
        Group the units by k-means on their rows. `predict` then gives the cluster.
    algorithm : {"auto", "batch", "online"}
        "auto" is "batch" unless ``learning_rate`` is set. ``partial_fit`` is always online.
    grid : {"rectangular", "hexagonal"}
    topology : {"plane", "torus"}
        A torus joins opposite edges, and makes a chain a ring.
    neighborhood : {"gaussian", "bubble", "mexican_hat"}
        With :math:`q = d^2 / 2 r^2`: :math:`e^{-q}`; 1 within r; or :math:`(1 - q / 2) e^{-q}`.
    radius, final_radius : "auto" or float
        r falls exponentially from one to the other. The final radius, about 1 by default, trades
        fit against order: lower fits the rows more closely, and higher gives a smoother map.
    learning_rate : "auto", float, schedule or function of the step
        :math:`\eta`, in online steps.
    n_epochs : "auto" or int
    init : {"pca", "sample"} or array of shape (units, features)
    metric : {"euclidean", "manhattan", "cosine"}
        Chooses the winner, and serves every measure of the map.
    shuffle, random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_ : array of shape (rows * columns, features), row-major
    shape_, lattice_ : the grid
    labels_ : `predict` of the rows given to ``fit``
    hits_ : the weight of the training rows that each unit won
    unit_clusters_ : each unit's cluster, or None
    history_ : the mean distance to the winner, ``history_["error"]``, in each epoch

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((500, 2))
    >>> som = SOM((8, 8)).fit(rows)
    >>> som.topographic_error(rows) < 0.05, som.u_matrix().shape
    (True, (8, 8))
    """

    _params = {"n_clusters": params.integer(1) | params.NONE}
    _state = {
        "hits_": Tensor("float64", "units"),
        "unit_clusters_": Tensor("int64", "units", optional=True),
    }

    unit_clusters_: Array | None

    def __init__(
        self,
        shape: tuple[int, int] | int | None = None,
        *,
        n_clusters: int | None = None,
        algorithm: str = "auto",
        grid: str = "rectangular",
        topology: str = "plane",
        neighborhood: str = "gaussian",
        radius: float | str = "auto",
        final_radius: float | str = "auto",
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        init: Any = "pca",
        metric: str = "euclidean",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            shape,
            algorithm=algorithm,
            grid=grid,
            topology=topology,
            neighborhood=neighborhood,
            radius=radius,
            final_radius=final_radius,
            learning_rate=learning_rate,
            n_epochs=n_epochs,
            init=init,
            metric=metric,
            shuffle=shuffle,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.n_clusters = n_clusters

    @classmethod
    def from_weights(
        cls, weights: ArrayLike, shape: tuple[int, int] | None = None, **settings: Any
    ) -> Self:
        """Return a fitted map with weights from elsewhere. ``partial_fit`` then fine-tunes it.

        ``weights`` is row-major, or of shape (rows, columns, features), which gives the ``shape``.
        A dataframe's column names are kept. The weights become ``init``, where ``fit`` starts.
        """
        array = np.array(weights)
        som = cls(shape, **settings).set_params(init=array)
        rows = array.reshape(-1, array.shape[-1]) if array.ndim == 3 else weights
        with som._all_or_nothing(), serial_blas:
            batch = som._start_learning(rows, None, is_fresh=True)
            som._begin(som._discount(batch, is_fresh=True))
            # Its own units say nothing of how far out a row may lie.
            som.fence_, som.n_steps_, som.horizon_, som.labels_ = None, 2, 2, None
            som.hits_ = np.ones(len(som.weights_))
            som.unit_clusters_ = som._cluster_units(som.weights_)
            som._prepare()
        return som

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return each row's unit, or its cluster if ``n_clusters`` was set; -1 for an empty row."""
        return self._clusters_of(super().predict(X))

    def _clusters_of(self, units: Array) -> Array:
        if self.unit_clusters_ is None:
            return units
        return np.where(units < 0, -1, self.unit_clusters_[units])

    def _initialise(self, batch: Batch) -> None:
        super()._initialise(batch)
        self.hits_, self.unit_clusters_ = np.zeros(len(self.weights_)), None
        if self.n_clusters and self.n_clusters > len(self.weights_):
            raise ValueError(
                f"n_clusters is {self.n_clusters}, but the map has {len(self.weights_)} units."
            )

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        self._ready_centres = None if is_fresh else self._cluster_centres(self.unit_clusters_)
        super()._train(batch, is_fresh=is_fresh, partial=partial)

    def _label(self, batch: Batch, weighed: Batch, *, partial: bool) -> None:
        self._prepare()
        places, units = self.weights_, None
        if self.n_clusters and not partial:
            # Neighbours drag a small cluster's units far from it, but their rows stay where it is.
            places = gather(weighed, places, self.metric_, self.n_jobs).means(places)
        if batch.is_large:
            self.hits_ = gather(batch, self.weights_, self.metric_, self.n_jobs).hits
        else:
            units = self._search(batch.X)[1][:, 0]
            self.hits_ = self.hits_ + self._count_hits(units, batch.sample_weight)
        # Fine-tuning moves units little, and the rows that `fit` clustered them by are gone.
        if not (partial and len(self.history_) and self._count_clusters() == self.n_clusters):
            self.unit_clusters_ = self._cluster_units(places, self._ready_centres)
        self.labels_ = None if partial or units is None else self._clusters_of(units)
        if self.unit_clusters_ is not None and not partial:
            self._warn_of_empty_clusters(self.unit_clusters_)

    def _warn_of_empty_clusters(self, clusters: Array) -> None:
        if (found := len(np.unique(clusters[self.hits_ > 0]))) < (self.n_clusters or 0):
            warnings.warn(
                f"n_clusters is {self.n_clusters}, but the rows fall into only {found}. They may "
                "have no more distinct values, or the map may be too small.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _count_clusters(self) -> int | None:
        return None if self.unit_clusters_ is None else int(self.unit_clusters_.max()) + 1

    def _points(self, places: Array) -> Array:
        points = places.astype(np.float64)
        return read_only(unit_rows(points) if self.metric_ == "cosine" else points)

    def _cluster_centres(self, clusters: Array | None) -> Array | None:
        if clusters is None or not self.n_clusters or clusters.max() >= self.n_clusters:
            return None
        members = (clusters == np.arange(self.n_clusters)[:, None]) * (self.hits_ + 1e-9)
        return (
            members @ self._points(self.weights_) / np.maximum(members.sum(axis=1), 1e-300)[:, None]
        )

    def _cluster_units(self, places: Array, before: Array | None = None) -> Array | None:
        """Group the units. Clusters keep the numbers of the centres that they had ``before``."""
        if not self.n_clusters:
            return None
        units = Batch(self._points(places), None, self.hits_ if self.hits_.any() else None)
        # Fixed seeds: a batch map from principal axes is the same for any random_state.
        centres = best_prototypes(units, int(self.n_clusters), 0, 10, 15, incumbent=before)
        clusters = Nearest(centres).search(units.X)[1][:, 0]
        if before is not None:
            return linear_sum_assignment(Nearest(before).distances(centres) ** 2)[1][clusters]
        # Number the clusters from the largest down.
        sizes = np.bincount(clusters, self.hits_, len(centres))
        return np.argsort(np.argsort(-sizes, kind="stable"))[clusters]
