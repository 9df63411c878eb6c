"""The self-organising map."""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import clone
from sklearn.exceptions import ConvergenceWarning

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.rowwise import rowwise
from hebbkit._core.transformer import Transformer
from hebbkit._data.device_matrix import takes_tensors
from hebbkit._data.domain import Data
from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit._ops import serial_blas
from hebbkit._schema import params
from hebbkit._schema.params import RandomState
from hebbkit._train.loop import Run
from hebbkit._train.state import Fitted
from hebbkit.competitive import _codebook, _segments
from hebbkit.competitive._codebook import nearest_unit
from hebbkit.competitive._map import Map, MapState
from hebbkit.competitive._map_clusters import cluster_centres, cluster_units
from hebbkit.competitive._map_rules import MapSettings, organize
from hebbkit.competitive._som_state import SOMState
from hebbkit.competitive._unit_graph import measure_units

_MOST_GRAPH_ROWS, _MOST_GRAPH_VALUES, _MOST_RESAMPLED_ROWS = 200_000, 1 << 24, 100_000


@dataclass(eq=False, repr=False)
class SOM(Transformer, Map[SOMState]):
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
    n_clusters : int or "auto", optional
        Group the units, and have `predict` give the cluster. "auto" takes the number with the best
        `cluster_evidence`.
    clustering : {"auto", "kmeans", "ward", "average", "graph"}
        How the units are grouped: by k-means, Ward's or average linkage of the means of their
        rows, or by a cut of the graph in which each row links its nearest units. "auto" tries all.
        The first two suit round groups of similar size, "average" well-separated groups of any
        size, and "graph" curved groups with gaps between them.
    algorithm : {"auto", "batch", "online"}
        "auto" is "batch" unless ``learning_rate`` is set. ``partial_fit`` is always online.
    grid : {"rectangular", "hexagonal"}
    topology : {"plane", "torus"}
        A torus joins opposite edges, and makes a chain a ring.
    neighborhood : {"gaussian", "bubble", "square", "mexican_hat"}
        With :math:`q = d^2 / 2 r^2`: :math:`e^{-q}`; 1 within r; 1 within r rows and r columns; or
        :math:`(1 - q / 2) e^{-q}`.
    radius, final_radius : "auto" or float
        r falls exponentially from one to the other. The final radius, about 1 by default, trades
        fit against order: lower fits the rows more closely, and higher gives a smoother map.
        At 0 only the winner learns, and r falls to that in a line. ``radius`` may also be a
        schedule or a function of the step.
    learning_rate : "auto", float, schedule or function of the step
        :math:`\eta`, in online steps.
    n_epochs : "auto" or int
    init : {"pca", "sample"} or array of shape (units, features)
    metric : {"euclidean", "manhattan", "cosine"}
        Chooses the winner, and serves every measure of the map.
    shuffle, random_state, n_jobs, device, verbose
        As in all models.

    Attributes
    ----------
    weights_ : array of shape (rows * columns, features), row-major
    shape_, lattice_ : the grid
    labels_ : `predict` of the rows given to ``fit``
    hits_ : the weight of the training rows that each unit won
    unit_clusters_ : each unit's cluster, numbered from the largest; or None
    n_clusters_, clustering_ : their number, and the method that made them; or None
    history_ : the mean distance to the winner, ``history_["error"]``, in each epoch

    Notes
    -----
    Data that lies on a line gets a chain by default, and so may a table in which one unscaled
    column dwarfs the others. On a hexagonal grid the odd rows are shifted right, a unit has 6
    neighbours, and a torus needs an even number of rows. The Mexican hat repels distant units, but
    never out of the box that the map and the data span.

    Under every metric, a unit moves towards the mean of its rows. For "cosine" those are first
    brought to their median length, unless ``init`` gives the weights of a batch map, or an online
    one is given both its weights and its rate. The distance of a row with NaN is scaled up to the
    full width. A row with only NaN is skipped, and a column with only NaN is refused.

    ``clustering="auto"`` also tries a graph cut that average linkage divides further. It keeps the
    cut under which the rows are likeliest, with a normal distribution for each cluster, less a
    charge for the links that it cuts. A cut along empty valleys wins whatever the shapes. A branch
    of under 5 rows, or of under 0.2% and 50 rows, joins the nearest cluster. Where there are more
    clusters than groups that lie apart, the small groups are divided first.

    ``n_clusters="auto"`` weighs 1 to 20 clusters by the same measures, and up to 100 while more
    gain clearly, but no more than one for each ten rows. A single normal cloud gets 1. The default
    map does not depend on its seed, so test clusters with `cluster_stability` instead of other
    seeds.

    In a batch, ``sample_weight`` counts a row that many times. Online, a row of twice the mean
    weight moves units as far as meeting it twice would. After ``fit``, ``partial_fit`` uses the
    final rate and radius, and units keep their clusters. From scratch, its schedules run over 50
    steps a unit, or 5 in the supervised maps, and then hold. Clusters keep their numbers after the
    first 256 rows.

    References
    ----------
    Kohonen (1982). Self-organized formation of topologically correct feature maps. *Biological
    Cybernetics* 43, 59-69.

    Hennig (2007). Cluster-wise assessment of cluster stability. *Computational Statistics and Data
    Analysis* 52, 258-271.

    Kohonen (2013). Essentials of the self-organizing map. *Neural Networks* 37, 52-65.

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((500, 2))
    >>> som = SOM((8, 8)).fit(rows)
    >>> som.topographic_error(rows) < 0.05, som.u_matrix().shape
    (True, (8, 8))
    """

    _: KW_ONLY
    n_clusters: int | str | None = None
    clustering: str = "auto"

    _state_type = SOMState
    _params = {
        "n_clusters": params.integer(1) | params.AUTO | params.NONE,
        "clustering": params.one_of("auto", *_segments.METHODS),
    }

    labels_ = Exposed[Array | None]()
    hits_ = Exposed[Array]()
    unit_clusters_ = Exposed[Array | None]()
    clustering_ = Exposed[str | None]()

    @fitted_property
    def n_clusters_(self) -> int | None:
        """The number of clusters, or None."""
        clusters = self._state.unit_clusters
        return None if clusters is None else int(clusters.max()) + 1

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the map afresh. NaN marks a missing value."""
        return self._learn(Data(X, None, sample_weight), partial=False)

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one online step for each row, going on with the schedules."""
        return self._learn(Data(X, None, sample_weight), partial=True)

    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Learn the map afresh, and place the same rows.

        Returns
        -------
        array of shape (rows,)
        """
        labels = self.fit(X, sample_weight=sample_weight).labels_
        return self.predict(X) if labels is None else self._answer_like(X, labels.copy())

    @classmethod
    @takes_tensors
    def from_weights(
        cls, weights: ArrayLike, shape: tuple[int, int] | None = None, **settings: Any
    ) -> Self:
        """Make a fitted map from weights that were learned elsewhere.

        ``weights`` is row-major, or of shape (rows, columns, features), which gives the ``shape``.
        A dataframe's column names are kept.

        Returns
        -------
        SOM
            ``partial_fit`` fine-tunes it. The weights become its ``init``, where ``fit`` starts.
        """
        array = np.array(weights)
        som = cls(shape, **settings).set_params(init=array)
        domain, progress, _ = som._begin(partial=False)
        units = array.reshape(-1, array.shape[-1]) if array.ndim == 3 else weights
        rows = som._read(Data(units), domain, None)
        with serial_blas:
            state = som._start(rows, Run(domain, progress, rows))
            state.hits = np.ones(len(state.weights))
            state.cut(som.n_clusters, som.clustering)
        # The schedules are at their ends.
        progress.n_steps = progress.horizon = 2
        return som._adopt(Fitted(domain, progress, state))

    def recluster(self, n_clusters: int | str | None, clustering: str | None = None) -> Self:
        """Group the units again, without training or data, and set those parameters."""
        settings = {"n_clusters": n_clusters, "clustering": clustering or self.clustering}
        for name, value in settings.items():
            self._params[name].check(name, value)
        fitted = self._require_fitted()
        _require_units(fitted.state, n_clusters)
        state = fitted.state.copy()
        with serial_blas:
            if (graph := fitted.state.measured_graph) is not None:
                state.saved_graph = graph.saved()
            state.cut(n_clusters, clustering or self.clustering)
        _warn_of_empty_clusters(state, n_clusters, stacklevel=3)
        if n_clusters is None:
            settings["clustering"] = "auto"
        return self.set_params(**settings)._adopt(fitted._replace(state=state))

    def cluster_evidence(self) -> Array:
        """Score each number of clusters that "auto" weighs.

        Returns
        -------
        structured array
            With the fields "n_clusters" and "score", of which the highest wins.
        """
        with serial_blas:
            return _segments.evidence(self._state.graph(), self.clustering)

    def cluster_stability(
        self, X: ArrayLike, n_resamples: int = 10, random_state: RandomState = 0
    ) -> Array:
        """Measure how well each cluster comes back in maps of resampled rows (Hennig, 2007).

        Returns
        -------
        array of shape (clusters,)
            The mean Jaccard index with the most similar cluster. Under 0.6, doubt the cluster.
        """
        params.integer(1).check("n_resamples", n_resamples)
        params.RANDOM_STATE.check("random_state", random_state)
        if (count := self.n_clusters_) is None:
            raise ValueError("This map has no clusters. Set n_clusters, or call recluster.")
        seed = random.draw_seed(random_state)
        rows = Rows(self._queries(self._take(X))).sample(_MOST_RESAMPLED_ROWS, seed)
        found = self._state.clusters_of(nearest_unit(self._state, rows.X, self._ops))
        indices = []
        for turn in range(n_resamples):
            drawn = random.generator(seed, turn).integers(rows.n_rows, size=rows.n_rows)
            other = clone(self).set_params(
                n_clusters=count, random_state=seed + turn, verbose=False
            )
            again = other.fit(rows.take(drawn).X).predict(rows.X)
            indices.append(_segments.best_overlaps(found, again, count))
        return np.mean(indices, axis=0)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Find each row's unit, or its cluster if ``n_clusters`` was set.

        Returns
        -------
        array of shape (rows,)
            -1 for an empty row.
        """
        return self._state.clusters_of(nearest_unit(self._state, self._queries(X), self._ops))

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Measure each row's distance to every unit.

        Returns
        -------
        array of shape (rows, units)
        """
        return _codebook.all_distances(self._state, self._queries(X), self._ops)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Score the fit, so that higher is better.

        Returns
        -------
        float
            Minus the `quantization_error`.
        """
        return -self.quantization_error(X, sample_weight)

    @property
    def _n_features_out(self) -> int:
        return len(self._state.weights)

    def _start(self, rows: Rows, run: Run) -> SOMState:
        least = 1 if self.n_clusters in (None, "auto") else int(self.n_clusters or 1)
        state = self._start_map(rows, run, density=5, least=least)
        _require_units(state, self.n_clusters)
        return SOMState(**vars(state), hits=np.zeros(len(state.weights)))

    def _train(self, state: SOMState, rows: Rows, run: Run) -> None:
        given, rows, before = rows, _codebook.at_length(rows, state.row_length), state.copy()
        if state.saved_graph is None and (graph := before.measured_graph):
            # It is of the map as it was when the sample was taken.
            state.saved_graph = graph.saved()
        organize(
            state,
            rows,
            run,
            MapSettings(self.neighborhood, self._radii(state, 1.0), self.learning_rate),
            is_online=self._is_online,
            stream_steps=50 * len(state.weights),
            warmup_rows=self._count_warmup_rows(state),
        )
        units = _record_hits(state, rows, run)
        state.labels = state.row_units = None
        state.take_note(given, run)
        if run.is_stream:
            self._follow_clusters(state, before, was_fitted=run.progress.n_epochs > 0)
            return
        if self.n_clusters is not None:
            most = min(_MOST_GRAPH_ROWS, _MOST_GRAPH_VALUES // rows.n_features)
            sample = rows.sample(_MOST_GRAPH_ROWS if rows.is_sparse else most, 0)
            state.saved_graph = measure_units(state, sample, run.ops).saved()
        state.labels, state.unit_clusters = units, None
        state.cut(self.n_clusters, self.clustering)
        _warn_of_empty_clusters(state, self.n_clusters, stacklevel=7)

    def _follow_clusters(self, state: SOMState, before: SOMState, *, was_fitted: bool) -> None:
        """Group a stream's units again. Clusters keep their numbers."""
        old, count = before.unit_clusters, self.n_clusters
        # Fine-tuning moves units little, and the rows that `fit` clustered them by are gone.
        if was_fitted and old is not None and count in ("auto", old.max() + 1):
            return
        if count is None or isinstance(count, str) or self.clustering not in ("auto", "kmeans"):
            state.cut(count, self.clustering)
            if old is not None and state.unit_clusters is not None:
                state.unit_clusters = _segments.renumbered(state.unit_clusters, old, state.hits)
            return
        centres = cluster_centres(before.weights, before.hits, state.metric, count, old)
        state.unit_clusters = cluster_units(state.weights, state.hits, state.metric, count, centres)
        state.clustering = "kmeans"

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        unused = {"clustering": "n_clusters"} if self.n_clusters is None else {}
        return super()._unused_params(partial=partial) | unused


def _require_units(state: MapState, n_clusters: int | str | None) -> None:
    if n_clusters not in (None, "auto") and int(n_clusters or 0) > len(state.weights):
        raise ValueError(f"n_clusters is {n_clusters}, but the map has {len(state.weights)} units.")


def _record_hits(state: SOMState, learned: Rows, run: Run) -> Array | None:
    """Add the rows to the hits, and return their units if they are in memory."""
    if (rows := run.given).is_large:
        state.hits = run.ops.sum_by_nearest(rows, state.weights, state.metric).hits
        return None
    units = _codebook.training_units(state, learned, run)
    state.hits = state.hits + run.ops.count(units, rows.sample_weight, len(state.weights))
    return units


def _warn_of_empty_clusters(state: SOMState, n_clusters: int | str | None, stacklevel: int) -> None:
    if n_clusters is None or isinstance(n_clusters, str):
        return
    found = len(np.unique(state.clusters_of(np.flatnonzero(state.hits > 0))))
    if found < n_clusters:
        warnings.warn(
            f"n_clusters is {n_clusters}, but the rows fall into only {found}. They may have no "
            "more distinct values, or the map may be too small.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
